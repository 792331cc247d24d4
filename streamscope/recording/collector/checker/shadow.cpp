#include "shadow.h"

#include <unordered_map>

namespace streamscope {
namespace {

constexpr size_t kMostWithGaps = 8;  // entries of one stream and mode in a segment

// The first stretch of the span that both have. A null tile has all of it.
Span shared_by(const Tile* one, const Tile* other, Span span) {
  if (!one && !other) return span;
  uintptr_t step = uintptr_t{1} << std::min(one ? one->grain : 63, other ? other->grain : 63), begin = span.begin;
  auto both = [&](uintptr_t at) { return (!one || one->has(at)) && (!other || other->has(at)); };
  while (begin < span.end && !both(begin)) begin = (begin + step) & -step;
  uintptr_t end = begin;
  while (end < span.end && both(end)) end = (end + step) & -step;
  return {begin, std::min(end, span.end)};
}

bool includes(const Tile* whole, const Tile* part) {
  if (!whole || !part || whole->base != part->base || whole->grain != part->grain) return !whole;
  return std::equal(whole->words, std::end(whole->words), part->words,
                    [](unsigned a, unsigned b) { return !(b & ~a); });
}

}  // namespace

std::vector<Shadow::Conflict> Shadow::conflicts(const Footprint& footprint,
                                                const std::function<bool(const Issued&)>& matters) const {
  std::vector<Conflict> found;
  std::unordered_map<const Issued*, size_t> places;
  auto note = [&](Conflict conflict) {
    auto [place, fresh] = places.try_emplace(conflict.earlier.get(), found.size());
    if (fresh) return found.push_back(conflict);
    Conflict& known = found[place->second];
    conflict.stands_for_earlier = known.stands_for_earlier |= conflict.stands_for_earlier;
    if (conflict.certain > known.certain) known = conflict;
    if (conflict.certain && known.span.end == conflict.span.begin) known.span.end = conflict.span.end;
  };
  for (const Extent& extent : footprint.extents) {
    for (auto at = segments_.upper_bound(extent.span.begin);
         at != segments_.end() && at->second.begin < extent.span.end; ++at) {
      Span both{std::max(at->second.begin, extent.span.begin), std::min(at->first, extent.span.end)};
      for (const Entry& entry : at->second.entries) {
        if ((entry.mode == marks::kRead && extent.mode == marks::kRead) || !matters(*entry.work)) continue;
        Span shared = shared_by(entry.tile.get(), extent.tile.get(), both);
        bool atomic = entry.mode == marks::kAtomic && extent.mode == marks::kAtomic;
        if (!shared.empty())
          note({entry.work, entry.mode, extent.mode, shared, entry.exact && extent.exact && !atomic, !entry.exact});
      }
    }
  }
  if (!footprint.anywhere && footprint.extents.empty()) return found;
  for (const auto& [stream, work] : footprint.anywhere ? latest_ : latest_anywhere_) {
    if (matters(*work)) note({work, marks::kWrite, marks::kWrite, {}, false, true});
  }
  return found;
}

void Shadow::add(const Footprint& footprint, const IssuedRef& work, const Superseded& superseded, bool follows_all) {
  // Writes come last, since they make the work's own reads of those bytes needless.
  for (Mode mode : {marks::kRead, marks::kAtomic, marks::kWrite}) {
    for (const Extent& extent : footprint.extents) {
      if (extent.mode == mode && !extent.span.empty()) add(extent, work, superseded, follows_all);
    }
  }
  if (footprint.anywhere || !footprint.extents.empty()) latest_[work->ticket.stream] = work;
  if (footprint.anywhere) latest_anywhere_[work->ticket.stream] = work;
}

// Whatever conflicts with the work that a write replaces also conflicts with the write, which has to follow that work.
void Shadow::add(const Extent& extent, const IssuedRef& work, const Superseded& superseded, bool follows_all) {
  Entry entry{work, extent.mode, extent.exact, extent.tile};
  if (follows_all && extent.mode == marks::kWrite && extent.exact && !extent.tile) {
    clear(extent.span);
    segments_.insert({extent.span.end, {extent.span.begin, {entry}}});
    return;
  }
  split(extent.span.begin);
  split(extent.span.end);
  auto at = segments_.upper_bound(extent.span.begin);
  for (uintptr_t done = extent.span.begin; done < extent.span.end; done = at++->first) {
    if (at == segments_.end() || at->second.begin > done) {
      uintptr_t end = at == segments_.end() ? extent.span.end : std::min(extent.span.end, at->second.begin);
      at = segments_.insert(at, {end, {done, {}}});
    }
    put(at->second.entries, entry, superseded);
  }
}

void Shadow::put(std::vector<Entry>& entries, Entry entry, const Superseded& superseded) {
  auto replaced = [&](const Entry& old) {
    return old.mode == entry.mode && entry.exact >= old.exact && superseded(*old.work) &&
           includes(entry.tile.get(), old.tile.get());
  };
  entries.erase(std::remove_if(entries.begin(), entries.end(), replaced), entries.end());
  entries.push_back(entry);
  uint64_t stream = entry.work->ticket.stream;
  auto alike = [&](const Entry& old) {
    return old.tile && old.mode == entry.mode && old.work->ticket.stream == stream && superseded(*old.work);
  };
  if (!entry.tile || size_t(std::count_if(entries.begin(), entries.end(), alike)) <= kMostWithGaps) return;
  // The oldest hands its bytes to the next, which follows it.
  auto oldest = std::find_if(entries.begin(), entries.end(), alike);
  auto next = std::find_if(oldest + 1, entries.end(), alike);
  Entry blurred{next->work, entry.mode, false, nullptr};
  entries.erase(oldest);
  put(entries, blurred, [&](const Issued& old) {
    return old.ticket.stream == stream && old.ticket.number <= blurred.work->ticket.number;
  });
}

void Shadow::split(uintptr_t address) {
  auto at = segments_.upper_bound(address);
  if (at == segments_.end() || at->second.begin >= address) return;
  segments_.insert(at, {address, at->second});
  at->second.begin = address;
}

void Shadow::clear(Span span) {
  if (span.empty()) return;
  split(span.begin);
  split(span.end);
  segments_.erase(segments_.upper_bound(span.begin), segments_.upper_bound(span.end));
}

void Shadow::thin(size_t most, const std::function<bool(const Issued&)>& matters) {
  for (auto at = segments_.begin(); at != segments_.end();) {
    auto& entries = at->second.entries;
    entries.erase(std::remove_if(entries.begin(), entries.end(), [&](const Entry& one) { return !matters(*one.work); }),
                  entries.end());
    at = entries.empty() ? segments_.erase(at) : std::next(at);
  }
  for (auto* latest : {&latest_, &latest_anywhere_}) {
    for (auto at = latest->begin(); at != latest->end();) at = matters(*at->second) ? std::next(at) : latest->erase(at);
  }
  // The smallest segments go first, into a neighbour that is as near.
  for (uintptr_t reach = 64; segments_.size() > most; reach *= 4) {
    for (auto at = segments_.begin(), next = at; (next = std::next(at)) != segments_.end(); at = next) {
      if (next->first - at->second.begin > reach) continue;
      std::map<std::pair<uint64_t, Mode>, IssuedRef> latest;
      for (const Segment* segment : {&at->second, &next->second}) {
        for (const Entry& entry : segment->entries) {
          IssuedRef& known = latest[{entry.work->ticket.stream, entry.mode}];
          if (!known || known->ticket.number < entry.work->ticket.number) known = entry.work;
        }
      }
      next->second = {at->second.begin, {}};
      for (const auto& [key, work] : latest) next->second.entries.push_back({work, key.second, false, nullptr});
      segments_.erase(at);
    }
  }
}

}  // namespace streamscope
