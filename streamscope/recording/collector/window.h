#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>

#include "spool.h"

namespace streamscope {

// What --delay, --duration and --capture ask for. Each is 0 or empty if not given.
struct Bounds {
  int64_t not_before, duration;
  std::string range;
};

// The one stretch of time in which a process keeps records. recording/window.py trims its edges.
class Window {
 public:
  Window(const Bounds& bounds, Spool& spool);
  bool holds(int64_t time) const { return time >= opens_ && time < closes_; }
  // Work launched inside may run after the window has closed, and may have no times.
  bool may_hold(const Work& work) const {
    return opens_ != kNever && (work.end <= 0 || work.end >= opens_ - kGpuClockErrorNs);
  }
  void on_range_begin(uint64_t range, std::string_view name, int64_t time);
  void on_range_end(uint64_t range, int64_t time);
  // Notes the edges that have passed. For the thread that flushes.
  void note_edges();
  // Whether it closed long enough ago for its GPU work to have ended.
  bool is_drained() const;

 private:
  static constexpr int64_t kNever = INT64_MAX;
  static constexpr int64_t kGpuClockErrorNs = 1'000'000;
  void open_at(int64_t time);

  const Bounds& bounds_;
  Spool& spool_;
  std::atomic<int64_t> opens_{kNever}, closes_{kNever};
  std::atomic<uint64_t> captured_{0};
  bool opening_noted_ = false, closing_noted_ = false;
};

}  // namespace streamscope
