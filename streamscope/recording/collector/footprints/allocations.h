#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "checker/region.h"
#include "records.h"

namespace streamscope {

struct Allocation {
  enum class Owner { Program, Module, Runtime };
  Span span;
  Memory memory;
  Owner owner;
  uint32_t site;
};

// The memory that CUDA knows of. Any thread may use it.
class Allocations {
 public:
  void add(const Allocation& allocation) {
    std::lock_guard lock(mutex_);
    auto first = by_end_.upper_bound(allocation.span.begin), last = first;
    while (last != by_end_.end() && last->second.span.begin < allocation.span.end) ++last;
    by_end_.insert(by_end_.erase(first, last), {allocation.span.end, allocation});
  }

  void remove(uintptr_t address) {
    std::lock_guard lock(mutex_);
    auto found = by_end_.upper_bound(address);
    if (found != by_end_.end() && found->second.span.begin == address) by_end_.erase(found);
  }

  // The first that overlaps the span.
  std::optional<Allocation> find(Span span) const {
    std::lock_guard lock(mutex_);
    auto found = by_end_.upper_bound(span.begin);
    return found != by_end_.end() && found->second.span.overlaps(span) ? std::optional(found->second) : std::nullopt;
  }
  std::optional<Allocation> at(uintptr_t address) const { return find({address, address + 1}); }

 private:
  mutable std::mutex mutex_;
  std::map<uintptr_t, Allocation> by_end_;
};

}  // namespace streamscope
