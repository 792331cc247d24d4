#pragma once

#include <atomic>
#include <thread>

#include "support.h"

namespace streamscope {

// Keeps our flushes away from a driver that is starting, or making or ending a context.
// CUPTI 12.8 can hand over a buffer that cuInit is still writing to, and the program then crashes.
class FlushGate {
 public:
  // Once a context exists, since nothing tells when the cuInit that loaded us returns.
  void open() {
    if (!open_.load(std::memory_order_relaxed)) open_ = true;
  }
  bool is_open() const { return open_; }

  // A flush may need a lock that this thread holds, so the wait for one has an end.
  void hold() {
    holds_++;
    for (int64_t deadline = now_ns() + kLongestWaitNs; passing_ && now_ns() < deadline;) std::this_thread::yield();
  }
  void release() { holds_--; }

  template <class Flush>
  bool pass(Flush&& flush) {
    passing_ = true;
    bool passes = open_ && !holds_;
    if (passes) flush();
    passing_ = false;
    return passes;
  }

 private:
  static constexpr int64_t kLongestWaitNs = 1'000'000'000;
  std::atomic<bool> open_{false}, passing_{false};
  std::atomic<int> holds_{0};
};

}  // namespace streamscope
