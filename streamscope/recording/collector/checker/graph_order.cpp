#include "graph_order.h"

#include <optional>

#include "support.h"

namespace streamscope {
namespace {

decltype(cuGraphNodeGetDependencies_v2)* get_dependencies;

std::optional<std::vector<CUgraphNode>> dependencies_of(const void* given) {
  auto node = static_cast<CUgraphNode>(const_cast<void*>(given));
  size_t count = 0;
  if (!get_dependencies || get_dependencies(node, nullptr, nullptr, &count)) return std::nullopt;
  std::vector<CUgraphNode> nodes(count);
  std::vector<CUgraphEdgeData> kinds(count);
  if (count && get_dependencies(node, nodes.data(), kinds.data(), &count)) return std::nullopt;
  return nodes;
}

}  // namespace

void GraphOrder::load(void* driver) { resolve(driver, "cuGraphNodeGetDependencies_v2", get_dependencies); }

GraphOrder::GraphOrder(const std::vector<Piece>& pieces) {
  std::unordered_map<const void*, std::vector<const void*>> successors;
  std::unordered_map<const void*, size_t> awaited;
  std::vector<const void*> ready;
  for (const Piece& piece : pieces) {
    // The nodes of a child graph or a loop have no edges to those around it.
    if (piece.hides_order) return;
    auto dependencies = dependencies_of(piece.node);
    if (!dependencies) return;
    for (CUgraphNode node : *dependencies) successors[node].push_back(piece.node);
    if (!(awaited[piece.node] = dependencies->size())) ready.push_back(piece.node);
  }
  std::vector<Ticket> ends;  // of the chains
  for (size_t next = 0; next < ready.size(); next++) {
    Place& place = places_[ready[next]];
    auto end = std::find_if(ends.begin(), ends.end(), [&](Ticket last) { return place.earlier.has(last); });
    if (end == ends.end()) end = ends.insert(end, {ends.size(), 0});
    end->number = next + 1;
    place.earlier.add(place.ticket = *end);
    for (const void* successor : successors[ready[next]]) {
      places_[successor].earlier.add(place.earlier);
      if (!--awaited[successor]) ready.push_back(successor);
    }
  }
  // A node that follows one of which we were not told has no place.
  chains_ = ready.size() == pieces.size() ? ends.size() : 0;
}

void GraphOrder::find_races(const std::vector<Piece>& pieces, const std::vector<IssuedRef>& issued,
                            Conflicts& conflicts) const {
  if (chains_ < 2) return;
  std::map<uint64_t, size_t> in_order;
  for (size_t i = 0; i < pieces.size(); i++) {
    if (auto place = places_.find(pieces[i].node); place != places_.end()) in_order[place->second.ticket.number] = i;
  }
  Shadow shadow;
  for (auto [number, i] : in_order) {
    const Place& place = places_.at(pieces[i].node);
    auto ordered = [&](const Issued& other) { return place.earlier.has(other.ticket); };
    for (auto conflict : shadow.conflicts(pieces[i].footprint, std::not_fn(ordered))) {
      conflict.earlier = issued[in_order.at(conflict.earlier->ticket.number)];
      if (conflict.certain) conflicts.add_race(conflict, *issued[i]);
    }
    shadow.add(pieces[i].footprint, std::make_shared<Issued>(Issued{place.ticket, 0, 0, 0}), ordered);
  }
}

}  // namespace streamscope
