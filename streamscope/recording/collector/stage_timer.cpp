#include "stage_timer.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>

namespace streamscope {
namespace {

constexpr float kOldestReferenceMs = 1000;  // a float resolves 60 ns at this distance
constexpr int64_t kLongestWaitNs = 60'000'000'000;

int64_t to_ns(float ms) { return std::llround(ms * 1e6); }

}  // namespace

bool StageTimer::driver_ready() {
  Driver found{};
  if (!loaded_ && found.load()) {
    std::lock_guard lock(mutex_);
    if (!loaded_) driver_ = found;
    loaded_ = true;
  }
  return loaded_ && !finished_;
}

// A stage that cannot be timed on all its streams keeps only its host time.
void StageTimer::begin(uint64_t range, const CUstream* streams, size_t count) {
  if (!driver_ready()) return;
  std::vector<Timing> timings(count);
  for (size_t i = 0; i < count; i++) {
    Timing& timing = timings[i];
    timing.stream = streams[i];
    if (driver_.stream_context(timing.stream, &timing.context) != CUDA_SUCCESS) return;
    timing.recorded_at = now_ns();
    if (!(timing.start = record(timing.context, timing.stream))) return;
  }
  std::lock_guard lock(mutex_);
  open_[range] = std::move(timings);
}

void StageTimer::end(uint64_t range) {
  std::unique_lock lock(mutex_);
  auto open = open_.extract(range);
  lock.unlock();
  if (!open || finished_) return;
  for (Timing& timing : open.mapped()) {
    if (!(timing.end = record(timing.context, timing.stream))) return;
  }
  lock.lock();
  ended_.push_back({range, std::move(open.mapped())});
}

CUevent StageTimer::record(CUcontext context, CUstream stream) {
  // An event recorded during graph capture would become part of the program's graph.
  CUstreamCaptureStatus capture;
  if (driver_.stream_capturing(stream, &capture) != CUDA_SUCCESS || capture != CU_STREAM_CAPTURE_STATUS_NONE) {
    return nullptr;
  }
  CUevent event = nullptr;
  {
    std::lock_guard lock(mutex_);
    if (auto& spare = spare_events_[context]; !spare.empty()) {
      event = spare.back();
      spare.pop_back();
    }
  }
  if (!event) driver_.within(context, [&] { driver_.create_event(&event, CU_EVENT_DEFAULT); });
  return event && driver_.record_event(event, stream) == CUDA_SUCCESS ? event : nullptr;
}

void StageTimer::collect() {
  std::lock_guard collecting(collecting_);
  {
    std::lock_guard lock(mutex_);
    std::move(ended_.begin(), ended_.end(), std::back_inserter(waiting_));
    ended_.clear();
  }
  if (waiting_.empty() || finished_) return;
  // Otherwise a query would spoil a capture that another thread has under way.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  driver_.exchange_capture_mode(&mode);
  auto written = [this](const Stage& stage) {
    bool fired = has_fired(stage);
    if (fired) write(stage);
    return fired;
  };
  waiting_.erase(std::remove_if(waiting_.begin(), waiting_.end(), written), waiting_.end());
  driver_.exchange_capture_mode(&mode);
}

bool StageTimer::has_fired(const Stage& stage) const {
  return std::none_of(stage.timings.begin(), stage.timings.end(), [this](const Timing& timing) {
    return driver_.query_event(timing.end) == CUDA_ERROR_NOT_READY;
  });
}

void StageTimer::write(const Stage& stage) {
  std::vector<StageEvents> records;
  for (const Timing& timing : stage.timings) {
    Clock& clock = clocks_.try_emplace(timing.context, Clock{timing.start, 0}).first->second;
    float offset_ms, duration_ms;
    if (driver_.elapsed_ms(&offset_ms, clock.reference, timing.start) != CUDA_SUCCESS ||
        driver_.elapsed_ms(&duration_ms, timing.start, timing.end) != CUDA_SUCCESS) {
      return;
    }
    int64_t start = clock.reference_ns + to_ns(offset_ms);
    records.push_back({stage.range, reinterpret_cast<uint64_t>(timing.context), timing.recorded_at, start,
                       start + to_ns(duration_ms)});
    if (offset_ms > kOldestReferenceMs) {
      recycle(timing.context, clock.reference);
      clock = {timing.start, start};
    }
    if (clock.reference != timing.start) recycle(timing.context, timing.start);
    recycle(timing.context, timing.end);
  }
  for (const StageEvents& events : records) spool_.append(events);
}

void StageTimer::recycle(CUcontext context, CUevent event) {
  std::lock_guard lock(mutex_);
  spare_events_[context].push_back(event);
}

void StageTimer::finish() {
  for (int64_t deadline = now_ns() + kLongestWaitNs; !finished_;) {
    collect();
    std::lock_guard collecting(collecting_);
    finished_ = waiting_.empty() || now_ns() > deadline;
    if (!finished_) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace streamscope
