#pragma once

#include <functional>
#include <map>

#include "footprints/footprint.h"
#include "ordering.h"
#include "records.h"

namespace streamscope {

// A piece of work that was issued. The nodes of a graph share one ticket.
struct Issued {
  Ticket ticket;
  uint32_t site, tid;
  TextId name;
};
using IssuedRef = std::shared_ptr<const Issued>;

// For each byte, the work that last wrote it, and the work that has read it since.
class Shadow {
 public:
  struct Conflict {
    IssuedRef earlier;
    Mode first, second;
    Span span;                        // the first stretch that both touch
    bool certain;                     // both did touch it, and not both atomically
    bool stands_for_earlier = false;  // work before it in its stream may be what conflicts
  };
  // Whether earlier work need not be remembered where the new work touches the same bytes in the same way.
  using Superseded = std::function<bool(const Issued&)>;

  // One for each piece of earlier work that `matters`.
  std::vector<Conflict> conflicts(const Footprint& footprint, const std::function<bool(const Issued&)>& matters) const;
  // With `follows_all`, the work is ordered after all that it conflicts with.
  void add(const Footprint& footprint, const IssuedRef& work, const Superseded& superseded, bool follows_all = true);
  void clear(Span span);
  size_t size() const { return segments_.size(); }
  // Drops what no longer matters. Above `most` segments, neighbours are joined, at the cost of their exactness.
  void thin(size_t most, const std::function<bool(const Issued&)>& matters);

 private:
  struct Entry {
    IssuedRef work;
    Mode mode;
    bool exact;
    std::shared_ptr<const Tile> tile;
  };
  struct Segment {
    uintptr_t begin;
    std::vector<Entry> entries;
  };

  void split(uintptr_t address);
  void add(const Extent& extent, const IssuedRef& work, const Superseded& superseded, bool follows_all);
  static void put(std::vector<Entry>& entries, Entry entry, const Superseded& superseded);

  std::map<uintptr_t, Segment> segments_;                   // by their ends
  std::map<uint64_t, IssuedRef> latest_, latest_anywhere_;  // of each stream
};

}  // namespace streamscope
