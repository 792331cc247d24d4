#pragma once

#include "checker.h"
#include "graph_order.h"
#include "host_memory.h"

namespace streamscope {

// What one driver call's work touches, made ready for the checker outside its lock.
class DeviceAccesses {
 public:
  // `arguments` gives the words of a kernel's arguments, if they can hold a tensor map.
  DeviceAccesses(Checker& checker, HostMemory& host_memory, std::vector<Piece> pieces, uint32_t site, bool blocking,
                 const std::function<std::vector<uintptr_t>()>& arguments);
  bool all_seen() const;
  // Call it under the lock. `earlier` is what has ended once the work has.
  void hand_over(Ticket ticket, const Finished& earlier, const GraphOrder* order);

 private:
  // Memory that the host can touch too.
  struct Claim {
    size_t piece;
    HostBuffer buffer;
    bool exact;
  };

  void place(size_t index, HostMemory& host_memory, bool blocking);

  Checker& checker_;
  std::vector<Piece> pieces_;
  std::vector<TextId> names_;
  std::vector<Claim> claims_;
  uint32_t site_, tid_;
  bool ended_ = false;  // as a memset of pinned memory has when its call returns
};

}  // namespace streamscope
