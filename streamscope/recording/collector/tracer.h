#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "activity.h"
#include "api_calls.h"
#include "cupti_library.h"
#include "driver.h"
#include "rare_kinds.h"

namespace streamscope {

class Session;

// CUPTI's life in one session. A failure to start goes into the spool, for the runner to explain.
//
// CUPTI costs most of its time even with nothing enabled, until it is finalised. So it is attached only around a
// window, by the thread that flushes. It is finalised by a thread that launches, at the end of its next call.
class Tracer {
 public:
  explicit Tracer(Session& session);
  // For a block of a process that may already have devices, contexts and streams.
  bool start();
  // From inside cuInit.
  void on_driver_start();
  // For the thread whose range is about to open the window.
  void await_attachment();
  // Returns when to call again. For the thread that flushes, as is the next.
  int64_t follow_window();
  // Takes the records that are complete, without waiting for the GPU, and all once a window has `drained`.
  void collect(bool drained);
  // Nothing tells when the cuInit that loaded us returns, so this follows the first sign that it has.
  void note_driver_is_up() {
    if (!driver_is_up_.load(std::memory_order_relaxed)) driver_is_up_ = true;
  }
  // Does nothing before that, when there is no GPU work to lose.
  void flush(uint32_t flags);
  void announce_graph_launch(uint32_t correlation) { activity_.announce_graph_launch(correlation); }
  RareKinds& rare_kinds() { return rare_kinds_; }
  void pause_calls() { calls_.stop_keeping(); }
  // Both take all records. The first is for the process's exit, and the second leaves CUPTI free for another client.
  void stop();
  void end_block();

 private:
  enum class State { Unused, Detached, Attached, Leaving, StaysAttached, Over };
  enum class Obstacle { None, Busy, Threads, Devices, Refusal };  // to detaching

  bool is_attached() const { return state_ > State::Detached && state_ < State::Over; }
  bool driver_has_started();
  bool uses_several_devices();
  bool attach(bool late);
  void disable_kinds();
  void unsubscribe();
  void on_call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData& data);
  void leave_window(uint32_t last_call);
  Obstacle await_quiet();
  const char* why_stay_after_block();
  bool finalize(uint32_t last_call, int64_t began);
  void stay(Obstacle obstacle);
  static const char* in_words(Obstacle obstacle);
  void note_staying(const std::string& how_long, const char* cause);
  bool succeeded(CUptiResult result, const char* what);
  void on_fatal_error(const CUpti_StateData& state);
  static void on_buffer_wanted(uint8_t** buffer, size_t* bytes, size_t* most_records);
  static void on_buffer_full(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t valid_bytes);
  static void on_callback(void* tracer, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data);

  Session& session_;
  const pid_t pid_;
  Cupti cupti_{};
  Driver driver_{};
  RareKinds rare_kinds_;
  Activity activity_;
  ApiCalls calls_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  std::atomic<State> state_{State::Unused};
  std::atomic<bool> driver_is_up_{false}, flush_failed_{false}, range_waits_{false}, stopped_{false};
  std::atomic<bool> passed_over_{false};  // a thread launches on, but may not be the one to finalise
  std::atomic<pthread_t> ends_block_{};
  int64_t served_ = kNever;  // the opening of the window that we last attached for, until it has closed
  int64_t left_at_ = 0;
  bool was_busy_ = false;  // after the last burst
  std::vector<CUpti_ActivityKind> optional_kinds_;
  std::timed_mutex mutex_;
};

}  // namespace streamscope
