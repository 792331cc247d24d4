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
  Stage stage{range, {streams, streams + count}, {}, {}};
  std::sort(stage.streams.begin(), stage.streams.end());
  stage.streams.erase(std::unique(stage.streams.begin(), stage.streams.end()), stage.streams.end());
  if (!driver_.beside_captures([&] { return mark_starts(stage); })) return discard(stage);
  std::lock_guard lock(mutex_);
  open_[range] = std::move(stage);
}

void StageTimer::end(uint64_t range) {
  std::unique_lock lock(mutex_);
  auto open = open_.extract(range);
  lock.unlock();
  if (!open || finished_) return;
  if (!driver_.beside_captures([&] { return mark_ends(open.mapped()); })) return discard(open.mapped());
  lock.lock();
  ended_.push_back(std::move(open.mapped()));
}

// Each context has its own clock, which only an event that fires at once can tie to the host's.
bool StageTimer::mark_starts(Stage& stage) {
  for (CUstream stream : stage.streams) {
    if (stage.prompt_mark && stage.marks[*stage.prompt_mark].context == context_of(stream)) continue;
    if (!takes_events(stream)) return false;
    if (fires_at_once(stream)) stage.prompt_mark = stage.marks.size();
    if (!mark(stage, stream)) return false;
  }
  return true;
}

bool StageTimer::mark_ends(Stage& stage) {
  size_t starts = stage.marks.size();
  for (CUstream stream : stage.streams) {
    if (!takes_events(stream) || !(fires_at_once(stream) || mark(stage, stream))) return false;
  }
  if (stage.marks.size() > starts) return true;
  if (!stage.prompt_mark) return mark(stage, stage.streams.back());
  Mark& start = stage.marks[*stage.prompt_mark];
  start.lasts_ns = now_ns() - start.recorded_at;
  return true;
}

CUcontext StageTimer::context_of(CUstream stream) const {
  CUcontext context = nullptr;
  return driver_.stream_context(stream, &context) == CUDA_SUCCESS ? context : nullptr;
}

// During graph capture an event would become part of the program's graph, and a query would spoil it.
bool StageTimer::takes_events(CUstream stream) const {
  CUstreamCaptureStatus capture;
  return driver_.stream_capturing(stream, &capture) == CUDA_SUCCESS && capture == CU_STREAM_CAPTURE_STATUS_NONE;
}

// An event on a blocking stream may wait for the default stream, even if its own is idle.
bool StageTimer::fires_at_once(CUstream stream) const {
  unsigned flags = 0;
  return driver_.stream_flags(stream, &flags) == CUDA_SUCCESS && flags & CU_STREAM_NON_BLOCKING &&
         driver_.query_stream(stream) == CUDA_SUCCESS;
}

bool StageTimer::mark(Stage& stage, CUstream stream) {
  Mark made{context_of(stream), nullptr, 0, 0};
  if (!made.context) return false;
  {
    std::lock_guard lock(mutex_);
    if (auto& spare = spare_events_[made.context]; !spare.empty()) {
      made.event = spare.back();
      spare.pop_back();
    }
  }
  if (!made.event) driver_.within(made.context, [&] { driver_.create_event(&made.event, CU_EVENT_DEFAULT); });
  made.recorded_at = now_ns();
  if (!made.event || driver_.record_event(made.event, stream) != CUDA_SUCCESS) return false;
  stage.marks.push_back(made);
  return true;
}

void StageTimer::collect() {
  std::lock_guard collecting(collecting_);
  {
    std::lock_guard lock(mutex_);
    std::move(ended_.begin(), ended_.end(), std::back_inserter(waiting_));
    ended_.clear();
  }
  if (waiting_.empty() || finished_) return;
  auto written = [this](const Stage& stage) {
    bool fired = has_fired(stage);
    if (fired) write(stage);
    return fired;
  };
  auto left = driver_.beside_captures([&] { return std::remove_if(waiting_.begin(), waiting_.end(), written); });
  waiting_.erase(left, waiting_.end());
}

bool StageTimer::has_fired(const Stage& stage) const {
  return std::none_of(stage.marks.begin(), stage.marks.end(), [this](const Mark& mark) {
    return driver_.query_event(mark.event) == CUDA_ERROR_NOT_READY;
  });
}

void StageTimer::write(const Stage& stage) {
  std::vector<StageEvents> records;
  for (const Mark& mark : stage.marks) {
    Clock& clock = clocks_.try_emplace(mark.context, Clock{mark, 0}).first->second;
    float offset_ms;
    if (driver_.elapsed_ms(&offset_ms, clock.reference.event, mark.event) != CUDA_SUCCESS) return;
    int64_t time = clock.reference_ns + to_ns(offset_ms);
    records.push_back(
        {stage.range, reinterpret_cast<uint64_t>(mark.context), mark.recorded_at, time, time + mark.lasts_ns});
    if (offset_ms > kOldestReferenceMs) {
      recycle(clock.reference);
      clock = {mark, time};
    }
    if (clock.reference.event != mark.event) recycle(mark);
  }
  for (const StageEvents& events : records) spool_.append(events);
}

void StageTimer::recycle(const Mark& mark) {
  std::lock_guard lock(mutex_);
  spare_events_[mark.context].push_back(mark.event);
}

void StageTimer::discard(const Stage& stage) {
  for (const Mark& mark : stage.marks) recycle(mark);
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
