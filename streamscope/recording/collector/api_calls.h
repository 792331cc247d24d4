#pragma once

#include <array>
#include <atomic>

#include "cupti_library.h"
#include "launching_threads.h"
#include "records.h"

namespace streamscope {

class Session;

// Keeps one record per runtime or driver call that the program makes.
//
// Callbacks serve this better than CUPTI's API and sync records: they tell a driver call from the
// runtime call around it, give the stack and the event and address arguments, and behave alike in
// every CUPTI version. Records would save about 0.2 µs a launch, and lose the site of one that fails.
class ApiCalls {
 public:
  ApiCalls(const Cupti& cupti, Session& session) : cupti_(cupti), session_(session) {}
  void enable(CUpti_SubscriberHandle subscriber);
  void disable() { enabled_ = false; }
  // Calls that are not kept still count in `threads`.
  void stop_keeping() { keeps_ = false; }
  // True at the end of a thread's outermost call, unless that may have ended its context.
  bool on_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData& data);
  const LaunchingThreads& threads() const { return threads_; }
  const LaunchingThreads::Thread& this_thread();

 private:
  struct Function : CallTraits {
    std::atomic<TextId> name{0};
    bool hooked = false;
  };

  static void forget_this_thread();
  void learn_functions();
  void finish(Call& call, const Function& function, const CUpti_CallbackData& data);
  void begin(Call& call, uint32_t tid, Function& function, const CUpti_CallbackData& data);
  void read_arguments(Call& call, const Function& function, const CUpti_CallbackData& data) const;
  void read_stream(Call& call, CUstream stream, const Function& function, const CUpti_CallbackData& data) const;
  void listen(Call* call, const Function& function, const CUpti_CallbackData& data);

  const Cupti& cupti_;
  Session& session_;
  std::atomic<bool> enabled_{false}, keeps_{false}, device_graph_noted_{false};
  std::atomic<int> open_captures_{0};
  std::atomic<uint32_t> attachment_{0};
  LaunchingThreads threads_;
  bool functions_known_ = false;
  static std::array<Function, kMostFunctions> driver_, runtime_;  // shared, since sessions are never freed
};

}  // namespace streamscope
