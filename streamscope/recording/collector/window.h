#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "spool.h"

namespace streamscope {

constexpr int64_t kNever = INT64_MAX;

// What --delay, --duration, --capture and --every ask for. Each is 0 or empty if not given.
struct Bounds {
  int64_t not_before, duration;
  std::string range;
  // The rest is for bursts. Without `every`, the recorder asks for each.
  int64_t every, drain, most_spooled_bytes;
  bool in_bursts() const { return drain != 0; }
  // How long GPU work is awaited after a window. Waiting for the GPU itself would spoil a graph capture.
  int64_t longest_drain() const { return in_bursts() ? drain : 2'000'000'000; }
};

// The stretch of time in which a process keeps records. recording/window.py trims its edges.
//
// In a recording of bursts it opens again and again, never closes for good, and does not apply to ranges.
class Window {
 public:
  Window(const Bounds& bounds, Spool& spool);
  bool holds(int64_t time) const {
    int64_t opens = opens_;
    if (time < opens) return false;
    return bounds_.in_bursts() ? time - burst_before(time, opens) < bounds_.duration : time < closes_;
  }
  // When the window opens and closes that is open at this time, or comes next. Either may be `kNever`.
  std::pair<int64_t, int64_t> current_or_next(int64_t time) const;
  bool has_been_set() const { return opens_ != kNever; }
  // Work launched inside may run after the window has closed, and may have no times.
  bool may_hold(const Work& work) const;
  // True for the one range that is to open it.
  bool captures(uint64_t range, std::string_view name, int64_t time);
  void open_at(int64_t time);
  void on_range_end(uint64_t range, int64_t time);
  // Notes the edges that have passed. For the thread that flushes.
  void note_edges();
  // Whether it closed long enough ago for its GPU work to have ended.
  bool is_drained(int64_t now) const;
  // True once for each burst, when that holds for it. For the thread that flushes, as is the next.
  bool burst_has_drained(int64_t now);
  void follow_request(const std::string& folder);

 private:
  static constexpr int64_t kGpuClockErrorNs = 1'000'000;
  // When the latest burst opened, for a time from `first` on.
  int64_t burst_before(int64_t time, int64_t first) const {
    return bounds_.every ? time - (time - first) % bounds_.every : first;
  }

  const Bounds& bounds_;
  Spool& spool_;
  std::atomic<int64_t> opens_{kNever}, closes_{kNever};
  std::atomic<uint64_t> captured_{0};
  bool opening_noted_ = false, closing_noted_ = false;
  int64_t last_look_;  // for a burst that has drained
};

}  // namespace streamscope
