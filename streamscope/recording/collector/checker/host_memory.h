#pragma once

#include <cuda.h>

#include <map>
#include <mutex>
#include <optional>

#include "watches.h"

namespace streamscope {

// Tells what kind of memory lies behind a copy's pointer.
class HostMemory {
 public:
  bool load(void* driver);
  // Empty for device and managed memory.
  std::optional<HostBuffer> describe(const Region& region, bool is_target);
  // The driver's own pinned allocations, as opposed to the program's memory that it has registered.
  void allocated(Span span);
  Span freed(uintptr_t address);
  // Forgets the allocations that ended with their context, and gives their addresses.
  std::vector<uintptr_t> prune();
  bool is_managed(uintptr_t address) const;
  // Whether a word is the address of memory that the host can read, and that CUDA does not know.
  bool is_ordinary(uintptr_t word);
  bool is_allocated(Span span);
  // Memory that the host cannot read, and that CUDA does not know, is the driver's own on the device.
  Memory kind_at(uintptr_t address);

 private:
  bool is_readable(uintptr_t address) const;

  decltype(cuPointerGetAttributes)* attributes_ = nullptr;
  std::mutex mutex_;
  std::map<uintptr_t, uintptr_t> ends_;
};

}  // namespace streamscope
