#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "call_sites.h"
#include "spool.h"
#include "stack_sampler.h"
#include "stage_timer.h"
#include "tracer.h"
#include "window.h"

namespace streamscope {

struct Options {
  std::string folder;
  std::string cupti;  // path of the library; empty for a light recording
  bool cupti_forced;  // use it even if the process has loaded another
  bool stays_attached;  // outside the window too, and after a block unless detaching is sure to be safe
  LaunchStacks launch_stacks;
  bool samples;
  Bounds bounds;
};

// All the state of one recording in one process.
//
// Sessions are never freed: another thread may still be inside one when it ends. A forked child
// abandons its parent's, with any locks held in it, and starts its own on first use.
class Session {
 public:
  // Null outside a recording. The first call starts the session that the environment asks for.
  static Session* active();
  // Both act on the environment as it is now. `start` gives null if a session is already running.
  static Session* start();
  static void stop();

  // The calling thread's id, which is announced with its name on first use. From then on it is sampled.
  uint32_t thread_id();

  const Options options;
  Spool spool;
  Window window;
  CallSites sites;
  StackSampler sampler;
  StageTimer stage_timer;
  Tracer tracer;

 private:
  Session(Options options, const PythonFrames& python);
  void flush_until_stopped();
  void close_spool();

  std::timed_mutex flushing_;
  std::atomic<bool> stopped_{false};
};

// Null outside a recording, and never starts one.
Session* running_session() noexcept;

}  // namespace streamscope
