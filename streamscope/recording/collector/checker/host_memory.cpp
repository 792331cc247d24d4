#include "host_memory.h"

#include <pthread.h>

#include "own_memory.h"
#include "support.h"

namespace streamscope {
namespace {

Span own_stack() {
  thread_local Span stack;
  pthread_attr_t attributes;
  if (stack.empty() && pthread_getattr_np(pthread_self(), &attributes) == 0) {
    void* lowest;
    size_t bytes;
    if (pthread_attr_getstack(&attributes, &lowest, &bytes) == 0) stack = Span::of(lowest, bytes);
    pthread_attr_destroy(&attributes);
  }
  return stack;
}

}  // namespace

bool HostMemory::load(void* driver) { return resolve(driver, "cuPointerGetAttributes", attributes_); }

std::optional<HostBuffer> HostMemory::describe(const Region& region, bool is_target) {
  if (!region.begin || !region.bytes()) return std::nullopt;
  unsigned type = 0, managed = 0;
  CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
  void* answers[] = {&type, &managed};
  if (attributes_(2, wanted, answers, region.begin) != CUDA_SUCCESS || managed) return std::nullopt;
  if (type == CU_MEMORYTYPE_HOST) return HostBuffer{region, Memory::Pinned, is_target, is_allocated(region.span())};
  if (type != 0) return std::nullopt;
  return HostBuffer{region, own_stack().overlaps(region.span()) ? Memory::Stack : Memory::Pageable, is_target, false};
}

void HostMemory::allocated(Span span) {
  std::lock_guard lock(mutex_);
  ends_[span.begin] = span.end;
}

Span HostMemory::freed(uintptr_t address) {
  std::lock_guard lock(mutex_);
  auto allocation = ends_.extract(address);
  return {address, allocation ? allocation.mapped() : address};
}

std::vector<uintptr_t> HostMemory::prune() {
  std::unique_lock lock(mutex_);
  auto allocations = ends_;
  lock.unlock();
  std::vector<uintptr_t> gone;
  for (auto [begin, end] : allocations) {
    std::optional<HostBuffer> buffer = describe(Region{begin, 1}, false);
    if (!buffer || buffer->memory != Memory::Pinned) gone.push_back(freed(begin).begin);
  }
  return gone;
}

bool HostMemory::is_managed(uintptr_t address) const {
  unsigned type = 0, managed = 0;
  CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
  void* answers[] = {&type, &managed};
  return attributes_(2, wanted, answers, address) == CUDA_SUCCESS && managed;
}

bool HostMemory::is_ordinary(uintptr_t word) {
  // Smaller words are counts and strides, though a program at a fixed address, such as Python, has a heap there.
  if (word <= UINT32_MAX || word >> 56) return false;
  return kind_at(word) == Memory::Pageable;
}

Memory HostMemory::kind_at(uintptr_t address) {
  std::optional<HostBuffer> buffer = describe(Region{address, 1}, false);
  if (!buffer) return is_managed(address) ? Memory::Managed : Memory::Device;
  if (buffer->memory == Memory::Pinned) return Memory::Pinned;
  return is_readable(address) ? Memory::Pageable : Memory::Device;
}

bool HostMemory::is_readable(uintptr_t address) const {
  OwnMemory own;
  char byte;
  return !own.find_a_way() || own.copy(reinterpret_cast<const char*>(address), 1, &byte);
}

bool HostMemory::is_allocated(Span span) {
  std::lock_guard lock(mutex_);
  auto after = ends_.upper_bound(span.begin);
  return after != ends_.begin() && std::prev(after)->second >= span.end;
}

}  // namespace streamscope
