#include "device_accesses.h"

#include "first_times.h"

namespace streamscope {
namespace {

constexpr size_t kLargestBarrier = 4096;
constexpr size_t kMostClaims = 32;  // of a piece; beyond that, those in one allocation are joined

void reach_through_tensor_maps(Footprint& footprint, const std::vector<uintptr_t>& words,
                               const Allocations& allocations) {
  std::set<uintptr_t> reached;
  for (uintptr_t word : words) {
    std::optional<Allocation> allocation = allocations.at(word);
    if (allocation && reached.insert(allocation->span.begin).second) {
      footprint.extents.push_back({allocation->span, marks::kWrite, false});
    }
  }
  footprint.anywhere |= reached.empty();
}

Memory kind_of_unknown(uintptr_t address, const Piece& piece, HostMemory& host_memory) {
  if (address == kConstants.begin) return Memory::Device;
  // The host's end of a copy may be guarded, and so unreadable.
  if (piece.kind == Piece::Kind::Copy && host_memory.describe({address, 1}, false)) return Memory::Pageable;
  return host_memory.kind_at(address);
}

auto& named_as_partly_seen = *new FirstTimes<TextId>;

}  // namespace

DeviceAccesses::DeviceAccesses(Checker& checker, HostMemory& host_memory, std::vector<Piece> pieces, uint32_t site,
                               bool blocking, const std::function<std::vector<uintptr_t>()>& arguments)
    : checker_(checker), pieces_(std::move(pieces)), site_(site), tid_(checker.session.thread_id()) {
  for (size_t i = 0; i < pieces_.size(); i++) {
    Piece& piece = pieces_[i];
    names_.push_back(checker.session.spool.intern(piece.name));
    if (piece.has_tensor_maps) reach_through_tensor_maps(piece.footprint, arguments(), checker.footprints->allocations);
    bool partly_seen = piece.has_tensor_maps || piece.footprint.anywhere;
    if (partly_seen && named_as_partly_seen.is_first(names_[i])) {
      checker.session.spool.note(kFootprintsNote, 2, piece.name);
    }
    place(i, host_memory, blocking);
  }
}

bool DeviceAccesses::all_seen() const {
  return std::none_of(pieces_.begin(), pieces_.end(), [](const Piece& piece) { return piece.footprint.anywhere; });
}

// Cuts the extents at the ends of allocations, and decides by the kind of memory what becomes of each part.
void DeviceAccesses::place(size_t index, HostMemory& host_memory, bool blocking) {
  Piece& piece = pieces_[index];
  bool plain_copy = piece.kind == Piece::Kind::Copy && !piece.node;  // its host buffer has a watch already
  size_t first_claim = claims_.size();
  std::optional<Allocation> next;
  for (Extent rest : std::exchange(piece.footprint.extents, {})) {
    while (!rest.span.empty()) {
      Extent part = rest;
      if (!next || next->span.begin > rest.span.begin || next->span.end <= rest.span.begin)
        next = checker_.footprints->allocations.find(rest.span);
      bool known = next && next->span.begin <= rest.span.begin;
      if (next) part.span.end = std::min(rest.span.end, known ? next->span.end : next->span.begin);
      rest.span.begin = part.span.end;
      if (!known && part.tile && !part.tile->has_any(part.span)) continue;
      Memory memory = known ? next->memory : kind_of_unknown(part.span.begin, piece, host_memory);
      // The runtime hands its own memory from kernel to kernel in ways of its own. A small block is a grid's barrier,
      // but a large one may be the heap of `malloc`, and hold the program's data.
      if (known && next->owner == Allocation::Owner::Runtime) {
        if (next->span.end - next->span.begin <= kLargestBarrier) continue;
        part.exact = false;
      }
      ended_ |= blocking && memory == Memory::Pinned && piece.kind == Piece::Kind::Memset;
      if (memory == Memory::Pageable && piece.kind != Piece::Kind::Kernel && !piece.node) continue;
      part.exact &= known || memory != Memory::Device;
      bool of_module = known ? next->owner == Allocation::Owner::Module : memory == Memory::Device;
      if (of_module && piece.kind != Piece::Kind::Kernel && part.mode == marks::kWrite) {
        piece.footprint.extents.push_back({kConstants, marks::kWrite, false});
      }
      // Whether a blocking call has done with managed memory on its return depends on the machine.
      part.exact &= !(blocking && memory == Memory::Managed);
      piece.footprint.extents.push_back(part);
      if (memory == Memory::Device || piece.kind == Piece::Kind::Pool ||
          (memory == Memory::Pinned && (plain_copy || blocking)))
        continue;
      bool owns_pages = known && (memory == Memory::Managed ? next->owner == Allocation::Owner::Program
                                                            : host_memory.is_allocated(part.span));
      Claim claim{index,
                  {{part.span.begin, part.span.end - part.span.begin}, memory, part.mode != marks::kRead, owns_pages},
                  part.exact && !part.tile};
      Claim* last = claims_.size() >= first_claim + kMostClaims ? &claims_.back() : nullptr;
      if (last && (known ? next->span.overlaps(last->buffer.region.span()) : !last->buffer.owns_pages)) {
        Span joined{std::min(last->buffer.region.begin, part.span.begin),
                    std::max(last->buffer.region.span().end, part.span.end)};
        last->buffer.region = {joined.begin, joined.end - joined.begin};
        last->buffer.is_target |= claim.buffer.is_target;
        last->exact = false;
      } else {
        claims_.push_back(claim);
      }
    }
  }
}

void DeviceAccesses::hand_over(Ticket ticket, const Finished& earlier, const GraphOrder* order) {
  std::vector<IssuedRef> issued;
  for (size_t i = 0; i < pieces_.size(); i++) {
    issued.push_back(std::make_shared<Issued>(Issued{ticket, site_, tid_, names_[i]}));
    checker_.conflicts().add(issued[i], pieces_[i].footprint, earlier);
    checker_.dependencies().add(*issued[i], pieces_[i]);
  }
  if (ended_) checker_.conflicts().after_hint(earlier);
  if (order) order->find_races(pieces_, issued, checker_.conflicts());
  for (const Claim& claim : claims_) checker_.watches().claim(claim.buffer, issued[claim.piece], claim.exact);
}

}  // namespace streamscope
