// What recording/library.py calls.
#include "driver.h"
#include "ranges.h"
#include "session.h"

namespace streamscope {
namespace {

// Work still in flight would come back without times. False if the driver has not started.
bool wait_for_gpus() {
  Driver driver{};
  int devices = 0;
  if (!driver.load() || driver.device_count(&devices) != CUDA_SUCCESS) return false;
  driver.synchronize();
  for (CUdevice device = 0; device < devices; device++) {
    unsigned flags;
    int active = 0;
    CUcontext context;
    driver.primary_state(device, &flags, &active);
    if (!active || driver.retain_primary(&context, device) != CUDA_SUCCESS) continue;
    driver.within(context, driver.synchronize);
    driver.release_primary(device);
  }
  return true;
}

}  // namespace

// Starts recording this process as the environment says. Returns 0 if it is not being traced as asked.
STREAMSCOPE_EXPORT int streamscope_start() {
  bool started = false;
  guarded([&] {
    Session* session = Session::start();
    started = session && (session->options.cupti.empty() || session->tracer.start());
    if (started) session->thread_id();  // it may leave the launches to another thread
  });
  return started;
}

STREAMSCOPE_EXPORT void streamscope_stop() {
  guarded([] {
    Session* session = running_session();
    if (!session) return;
    session->tracer.pause_calls();
    session->sampler.finish();
    if (!session->options.cupti.empty() && wait_for_gpus()) session->tracer.note_driver_is_up();
    session->stage_timer.finish();
    session->tracer.end_block();
    Session::stop();
  });
}

STREAMSCOPE_EXPORT uint64_t streamscope_stage_begin(const char* name, const CUstream* streams, int count) {
  uint64_t range = 0;
  guarded([&] {
    range = begin_range(name, "");
    Session* session = running_session();
    if (session && range && count) session->stage_timer.begin(range, streams, count);
  });
  return range;
}

STREAMSCOPE_EXPORT void streamscope_stage_end(uint64_t range) {
  guarded([&] {
    if (Session* session = running_session()) session->stage_timer.end(range);
    end_range(range);
  });
}

// For the interpreter's exit, while the driver is still alive.
STREAMSCOPE_EXPORT void streamscope_finish_stages() {
  guarded([] {
    if (Session* session = running_session()) session->stage_timer.finish();
  });
}

}  // namespace streamscope
