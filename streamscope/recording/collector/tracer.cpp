#include "tracer.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "newer_records.h"
#include "session.h"
#include "sleeping_threads.h"

namespace streamscope {
namespace {

// A buffer is only handed over once all its work has ended, so a small one loses less in a crash.
constexpr size_t kBufferBytes = 1 << 20;
constexpr CUpti_ActivityKind kResources[] = {CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_CONTEXT,
                                             CUPTI_ACTIVITY_KIND_STREAM};
constexpr CUpti_ActivityKind kWork[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                        CUPTI_ACTIVITY_KIND_MEMSET};
// The program's calls show these too, so a CUPTI or GPU that refuses one is no failure.
constexpr struct {
  uint32_t kind, since;
  bool is_resource;
} kOptional[] = {{HostLaunchRecord::kKind, HostLaunchRecord::kSince, false},
                 {GraphHostNodeRecord::kKind, GraphHostNodeRecord::kSince, false},
                 {GreenContextRecord::kKind, GreenContextRecord::kSince, true}};
constexpr uint32_t kRightGraphIdsSince = 130101;  // in a process's later sessions

constexpr int64_t kMs = 1'000'000;
constexpr int64_t kDriverLookNs = 2 * kMs;
// Attaching takes a while, and a kernel's first launch after it is slow.
constexpr int64_t kLeadNs = 80 * kMs;
// The longest that a thread of the program is held for the GPU.
constexpr int64_t kPatienceNs = 2000 * kMs;
constexpr int64_t kQuietNs = 20 * kMs;  // in which no other thread may launch
constexpr int64_t kFallingAsleepNs = 50 * kMs;  // a pool's threads spin for a while after their work
constexpr int64_t kNextCallNs = 200 * kMs;  // the least that the call which finalises is waited for
constexpr unsigned kTellingLaunches = 100;  // fewer do not show that a thread is the only one

std::atomic<bool> left_unfinalized{false};  // by an earlier session
std::atomic<int> buffers_out{0};
std::atomic<Tracer*> latest{nullptr};  // its session may be over

// JAX hung in a burst under CUPTI 13.5, and it is not known which of the two is to blame. Its threads also launch
// side by side, so it could not be detached from for long anyway.
const char* why_not_to_come_and_go(uint32_t cupti_version) {
  if (is_xla_loaded()) return "coming and going is not known to be safe under JAX";
  return cupti_version >= 130100 ? "coming and going is not known to be safe from CUPTI 13.1 on" : nullptr;
}

void stop_at_exit() {
  guarded([] { latest.load()->stop(); });
}

}  // namespace

Tracer::Tracer(Session& session)
    : session_(session),
      pid_(getpid()),
      rare_kinds_(cupti_, session.spool),
      activity_(cupti_, session.spool, session.window),
      calls_(cupti_, session) {
  latest = this;
}

bool Tracer::start() {
  std::lock_guard lock(mutex_);
  state_ = State::Over;
  UnderOwnName for_cuptis_threads;
  return attach(true);
}

void Tracer::on_driver_start() {
  if (State unused = State::Unused; !state_.compare_exchange_strong(unused, State::Over)) return;
  std::lock_guard lock(mutex_);
  if (!cupti_.open(session_)) return;
  session_.spool.begin_idleness();
  state_ = State::Detached;
  int64_t now = now_ns(), opens = session_.window.current_or_next(now).first;
  bool may_go = !session_.options.stays_attached, has_window = session_.options.bounds.not_before;
  const char* unsafe = may_go && has_window ? why_not_to_come_and_go(cupti_.version_number) : nullptr;
  if (!may_go || unsafe) {
    state_ = attach(false) ? State::StaysAttached : State::Over;
    if (unsafe && is_attached()) note_staying("outside the window", unsafe);
  } else if (opens - now <= kLeadNs) {
    served_ = opens;
    attach(false);
  }
  if (!is_attached()) atexit(stop_at_exit);
}

// Another thread does it, since the GPU work that it waits for may be waiting for this one.
void Tracer::await_attachment() {
  range_waits_ = true;
  wait_until(now_ns() + 2 * kPatienceNs, [this] { return state_ != State::Detached || !range_waits_; });
}

int64_t Tracer::follow_window() {
  std::lock_guard lock(mutex_);
  if (state_ == State::Unused || state_ >= State::StaysAttached) return kNever;
  const Bounds& bounds = session_.options.bounds;
  int64_t now = now_ns(), lead = std::min(kLeadNs, bounds.longest_drain());
  auto [opens, closes] = session_.window.current_or_next(now);
  bool awaits_range = !session_.window.has_been_set() && !bounds.in_bursts();
  if (awaits_range && (range_waits_ || is_attached())) opens = 0;
  if (opens - now > lead) {
    bool leaves = std::exchange(served_, kNever) != kNever && state_ == State::Attached;
    bool comes_back = state_ == State::Detached && (opens != kNever || awaits_range || bounds.in_bursts());
    // Coming and going waits for each GPU and holds up launches, and one GPU may be waiting for another's next launch.
    if ((leaves || comes_back) && uses_several_devices()) {
      if (leaves || attach(true)) stay(Obstacle::Devices);
      else state_ = State::Over;
    } else if (leaves) {
      state_ = State::Leaving;
      left_at_ = now;
    }
    return opens - lead;
  }
  if (state_ == State::Leaving) state_ = State::Attached;
  if (state_ == State::Detached && opens != served_) {
    if (!driver_has_started()) return now + kDriverLookNs;
    if (attach(true)) session_.spool.note(NoteKind::Attached, now_ns() - now);
  }
  served_ = opens;
  range_waits_ = false;
  return closes;
}

bool Tracer::driver_has_started() {
  int devices;
  if (!driver_.elapsed_ms && !driver_.load()) return false;
  if (!driver_is_up_ && driver_.device_count(&devices) == CUDA_SUCCESS) driver_is_up_ = true;
  return driver_is_up_;
}

bool Tracer::uses_several_devices() { return driver_has_started() && driver_.devices_in_use() > 1; }

bool Tracer::attach(bool late) {
  // What the program did before cannot be known, and may have given it memory of another GPU.
  int devices = 0;
  if (late && (driver_.elapsed_ms || driver_.load())) driver_.device_count(&devices);
  if (devices > 1) rare_kinds_.meet_another_device();
  // Subscribing comes first: if another client holds CUPTI, we must not disturb its settings.
  if (!cupti_.attach(session_, &subscriber_, on_callback, this)) return false;
  buffers_out = 0;
  bool ready = succeeded(cupti_.register_clock([]() -> uint64_t { return now_ns(); }), "setting the clock") &&
               succeeded(cupti_.register_buffers(on_buffer_wanted, on_buffer_full), "registering buffers");
  for (auto kind : kResources) {
    ready = ready && succeeded((late ? cupti_.enable_and_dump : cupti_.enable)(kind), "listing devices");
  }
  for (auto kind : kWork) ready = ready && succeeded(cupti_.enable(kind), "tracing GPU work");
  if (!ready) {
    unsubscribe();
    state_ = State::Over;
    return false;
  }
  optional_kinds_.clear();
  for (auto [number, since, is_resource] : kOptional) {
    auto kind = static_cast<CUpti_ActivityKind>(number);
    if (cupti_.version_number < since) continue;
    bool dumped = late && is_resource && cupti_.enable_and_dump(kind) == CUPTI_SUCCESS;
    if (dumped || cupti_.enable(kind) == CUPTI_SUCCESS) optional_kinds_.push_back(kind);
  }
  if (left_unfinalized && cupti_.version_number < kRightGraphIdsSince) activity_.verify_graph_launches();
  calls_.enable(subscriber_);
  passed_over_ = false;
  state_ = State::Attached;
  cupti_.enable_callback(1, subscriber_, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
  atexit(stop_at_exit);  // registered after CUPTI's own exit handlers, so it runs before them
  return true;
}

void Tracer::disable_kinds() {
  rare_kinds_.disable();
  for (auto kind : kResources) cupti_.disable(kind);
  for (auto kind : kWork) cupti_.disable(kind);
  for (auto kind : optional_kinds_) cupti_.disable(kind);
}

void Tracer::unsubscribe() {
  cupti_.unsubscribe(subscriber_);
  left_unfinalized = true;
}

// NVIDIA asks for finalising in the callback at a call's end.
void Tracer::on_call(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData& data) {
  if (!calls_.on_callback(domain, id, data)) return;
  if (pthread_equal(ends_block_, pthread_self())) {
    ends_block_ = pthread_t{};
    finalize(data.correlationId, left_at_);
  } else if (state_ == State::Leaving) {
    leave_window(data.correlationId);
  }
}

void Tracer::leave_window(uint32_t last_call) {
  const LaunchingThreads& threads = calls_.threads();
  const LaunchingThreads::Thread& thread = calls_.this_thread();
  if (!thread.launches && threads.others_that_launch(thread)) return;
  if (threads.others_at_risk(thread) == 1 && !thread.is_a_risk) {
    passed_over_ = true;  // that other one may do it
    return;
  }
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || state_ != State::Leaving) return;
  int64_t began = now_ns();
  state_ = State::Attached;  // there is one try for each window
  Obstacle obstacle = await_quiet();
  if (obstacle == Obstacle::None && !finalize(last_call, began)) obstacle = Obstacle::Refusal;
  // Only a buffer that CUPTI still has tells of unfinished work, so none is forced out while we mean to try again.
  bool tries_again = obstacle == Obstacle::Busy && !was_busy_ && session_.options.bounds.in_bursts();
  was_busy_ = obstacle == Obstacle::Busy;
  if (tries_again) note_staying("until the next burst", in_words(obstacle));
  if (!tries_again && obstacle != Obstacle::None) stay(obstacle);
}

// All work has ended once CUPTI has given back every buffer. Unlike a sync, asking that spoils no graph capture.
Tracer::Obstacle Tracer::await_quiet() {
  if (!cupti_.finalize || !driver_is_up_) return Obstacle::Refusal;
  const LaunchingThreads& threads = calls_.threads();
  const LaunchingThreads::Thread& thread = calls_.this_thread();
  unsigned launches = threads.launches();
  bool seen_alone = launches >= kTellingLaunches && !threads.others_that_launch(thread);
  int64_t began = now_ns(), quiet_from = began + (seen_alone ? 0 : kQuietNs);
  Obstacle obstacle = Obstacle::Busy;
  wait_until(began + kPatienceNs, [&] {
    if (!is_attached()) return true;  // it has failed meanwhile
    flush(0);
    if (threads.launches() != launches || threads.others_at_risk(thread)) obstacle = Obstacle::Threads;
    else if (buffers_out <= 0 && !threads.is_anyone_inside() && now_ns() >= quiet_from) obstacle = Obstacle::None;
    return obstacle != Obstacle::Busy;
  });
  return obstacle;
}

bool Tracer::finalize(uint32_t last_call, int64_t began) {
  calls_.disable();
  disable_kinds();
  flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  bool finalized = cupti_.finalize() == CUPTI_SUCCESS;
  if (finalized) session_.spool.note(NoteKind::Detached, now_ns() - began);
  if (!finalized) unsubscribe();
  cupti_.earlier_calls += last_call;
  if (is_attached()) state_ = State::Detached;
  return finalized;
}

void Tracer::stay(Obstacle obstacle) {
  if (state_ == State::Over) return;
  if (is_attached()) state_ = State::StaysAttached;
  note_staying("outside the window", in_words(obstacle));
}

const char* Tracer::in_words(Obstacle obstacle) {
  return obstacle == Obstacle::Busy      ? "GPU work or a CUDA call was still under way after 2 s"
         : obstacle == Obstacle::Threads ? "it is not safe to detach beside other threads that launch"
         : obstacle == Obstacle::Devices ? "it is not safe to attach or detach beside several GPUs"
                                         : "it could not be finalised";
}

void Tracer::note_staying(const std::string& how_long, const char* cause) {
  session_.spool.note(NoteKind::StaysAttached, state_ == State::StaysAttached, how_long + ", since " + cause);
}

bool Tracer::succeeded(CUptiResult result, const char* what) {
  if (result != CUPTI_SUCCESS) session_.spool.note(NoteKind::CuptiFailure, result, what);
  return result == CUPTI_SUCCESS;
}

// CUPTI finalises itself after this, and must not be called again. It may come from inside a flush.
void Tracer::on_fatal_error(const CUpti_StateData& state) {
  state_ = State::Over;
  calls_.disable();
  const char* message = state.notification.message;
  session_.spool.note(NoteKind::CuptiStopped, state.notification.result, message ? message : "a fatal error");
}

// A buffer with one running kernel would keep all its records back, unless the flush is forced.
void Tracer::collect(bool drained) {
  std::lock_guard lock(mutex_);
  if (!is_attached()) return;
  flush(0);
  if (!drained) return;
  bool overdue = state_ == State::Leaving && now_ns() > left_at_ + kNextCallNs;
  if (overdue && (passed_over_ || buffers_out > 0)) stay(passed_over_ ? Obstacle::Threads : Obstacle::Busy);
  if (state_ == State::StaysAttached) flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

void Tracer::stop() {
  if (pid_ != getpid() || stopped_.exchange(true)) return;
  // Attaching may be waiting for a kernel that never ends.
  std::unique_lock lock(mutex_, std::chrono::system_clock::now() + std::chrono::nanoseconds(3 * kPatienceNs));
  if (!lock) return;
  calls_.disable();
  if (is_attached()) flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  state_ = State::Over;
}

const char* Tracer::why_stay_after_block() {
  if (Obstacle obstacle = await_quiet(); obstacle != Obstacle::None) return in_words(obstacle);
  if (!session_.options.stays_attached) return nullptr;
  if (const char* unsafe = why_not_to_come_and_go(cupti_.version_number)) return unsafe;
  unsigned launches = calls_.threads().launches();
  bool alone = wait_until(now_ns() + kFallingAsleepNs, other_threads_sleep) && calls_.threads().launches() == launches;
  return alone ? nullptr : "other threads could launch while it leaves; if none will, use record(detach=True)";
}

void Tracer::end_block() {
  std::lock_guard lock(mutex_);
  left_at_ = now_ns();
  const char* cause = is_attached() ? why_stay_after_block() : nullptr;
  if (int devices; is_attached() && !cause && driver_has_started()) {
    ends_block_ = pthread_self();
    driver_.device_count(&devices);  // for its callback
    ends_block_ = pthread_t{};
  }
  if (is_attached()) {
    if (driver_is_up_) note_staying("after the block", cause ? cause : in_words(Obstacle::Refusal));
    calls_.disable();
    flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    disable_kinds();
    unsubscribe();
  }
  state_ = State::Over;
}

// CUPTI 12.8 can hand over a buffer that cuInit is still writing to, and the program then crashes.
void Tracer::flush(uint32_t flags) {
  if (!driver_is_up_) return;
  if (CUptiResult result = cupti_.flush(flags); result != CUPTI_SUCCESS && !flush_failed_.exchange(true)) {
    session_.spool.note(NoteKind::CuptiStopped, result, "its records could not be flushed");
  }
  size_t dropped = 0;
  if (cupti_.dropped_records(nullptr, 0, &dropped) == CUPTI_SUCCESS) session_.spool.count_dropped(dropped);
}

void Tracer::on_buffer_wanted(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  *buffer = static_cast<uint8_t*>(malloc(kBufferBytes));
  *bytes = *buffer ? kBufferBytes : 0;
  *most_records = 0;
  if (*buffer) buffers_out++;
}

void Tracer::on_buffer_full(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t valid_bytes) {
  if (Session* session = running_session(); session && session->tracer.cupti_.next_record) {
    guarded([&] { session->tracer.activity_.read_buffer(buffer, valid_bytes); });
  }
  buffers_out--;
  free(buffer);
}

void Tracer::on_callback(void* argument, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  auto* tracer = static_cast<Tracer*>(argument);
  // A program that was idle at a window's end is detached from later, when its session is over.
  bool is_over = &tracer->session_ != running_session();
  if (is_over && (tracer->state_ != State::Leaving || tracer->pid_ != getpid())) return;
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API || domain == CUPTI_CB_DOMAIN_RUNTIME_API) {
    guarded([&] { tracer->on_call(domain, id, *static_cast<const CUpti_CallbackData*>(data)); });
  } else if (domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR) {
    guarded([&] { tracer->on_fatal_error(*static_cast<const CUpti_StateData*>(data)); });
  }
}

}  // namespace streamscope
