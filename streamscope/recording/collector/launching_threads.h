#pragma once

#include <atomic>
#include <utility>

namespace streamscope {

// Tells whether a thread can finalise CUPTI with no other launching meanwhile.
//
// A launch that meets the finalising can fail with its whole context, and holding the other threads in our
// callbacks corrupts CUPTI's memory. So they must be seen to take turns, as PyTorch's do for the backward pass.
class LaunchingThreads {
 public:
  struct Thread {
    bool launches = false;
    bool is_a_risk = false;  // it has launched beside another, or a graph, which CUPTI rewrites
  };

  void reset() { inside_ = launchers_ = launchers_inside_ = risks_ = launches_ = 0; }
  // For a thread's outermost call.
  void enter(Thread& thread, bool makes_work, bool launches_graph) {
    inside_++;
    if (makes_work && !std::exchange(thread.launches, true)) launchers_++;
    if (!thread.launches) return;
    bool beside_another = launchers_inside_++ > 0;
    if (makes_work) launches_.store(launches_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    if (((makes_work && beside_another) || launches_graph) && !std::exchange(thread.is_a_risk, true)) risks_++;
  }
  void leave(const Thread& thread) {
    if (thread.launches) launchers_inside_--;
    inside_--;
  }
  void forget(Thread& ended) {
    launchers_ -= ended.launches;
    risks_ -= ended.is_a_risk;
    ended = {};
  }

  bool is_anyone_inside() const { return inside_ > 0; }
  int others_that_launch(const Thread& thread) const { return launchers_ - thread.launches; }
  int others_at_risk(const Thread& thread) const { return risks_ - thread.is_a_risk; }
  // Changes with each launch.
  unsigned launches() const { return launches_; }

 private:
  std::atomic<int> inside_{0}, launchers_{0}, launchers_inside_{0}, risks_{0};
  std::atomic<unsigned> launches_{0};
};

}  // namespace streamscope
