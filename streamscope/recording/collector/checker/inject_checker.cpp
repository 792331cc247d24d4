// Feeds the checker from CUPTI's callbacks. Every runtime call arrives as the driver calls that it makes.
#include <array>

#include "checker.h"
#include "driver_functions.h"
#include "host_memory.h"

namespace streamscope {
namespace {

struct Enabled {
  const DriverFunction* function;
  bool per_thread_stream;
};

Cupti cupti;
std::array<Enabled, kMostFunctions> enabled;
HostMemory& host_memory = *new HostMemory;
decltype(cuStreamGetFlags)* stream_flags;
decltype(cuStreamIsCapturing)* stream_capturing;
thread_local const char* runtime_call;

// One driver call, from its entry to its exit.
class DriverCall {
 public:
  DriverCall(Checker& checker, Enabled entry) : checker_(checker), function_(*entry.function), entry_(entry) {}
  void enter(const CUpti_CallbackData& data);
  void succeed(const CUpti_CallbackData& data);

 private:
  CUstream stream_handle(const CUpti_CallbackData& data) const;
  StreamRef stream(const CUpti_CallbackData& data) const;
  bool capturing(const CUpti_CallbackData& data) const;
  const void* event(const CUpti_CallbackData& data) const { return slot<const void*>(data, function_.event_slot); }
  void enter_copy(const CUpti_CallbackData& data);
  void finish_copy(const CUpti_CallbackData& data);
  void finish_sync(const CUpti_CallbackData& data);
  void warn(const char* text) const { checker_.session.spool.note(NoteKind::Warning, 0, text); }

  // The driver is asked before the lock is taken, since its threads may free memory while holding theirs.
  template <class Body>
  void on_stream(const CUpti_CallbackData& data, Body&& body) {
    if (!checker_.watches_anything() || capturing(data)) return;
    StreamRef on = stream(data);
    checker_.update([&](Ordering& ordering, Watches& watches) { body(ordering, watches, on); });
  }
  template <class Body>
  void if_watching(Body&& body) {
    if (checker_.watches_anything()) checker_.update(body);
  }

  Checker& checker_;
  const DriverFunction& function_;
  const Enabled entry_;
  Finished finished_;  // as of the entry: a wait says nothing of what other threads enqueue meanwhile
  std::vector<HostBuffer> buffers_;
};

CUstream DriverCall::stream_handle(const CUpti_CallbackData& data) const {
  CUstream handle = function_.stream(data);
  return handle ? handle : entry_.per_thread_stream ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

StreamRef DriverCall::stream(const CUpti_CallbackData& data) const {
  CUstream handle = stream_handle(data);
  StreamRef found{data.contextUid, kNoId, StreamRef::Kind::Blocking};
  unsigned flags = 0;
  bool special = handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
  cupti.stream_id(special ? data.context : nullptr, function_.stream(data), entry_.per_thread_stream, &found.id);
  if (handle == CU_STREAM_LEGACY) found.kind = StreamRef::Kind::Legacy;
  if (!special && stream_flags(handle, &flags) == CUDA_SUCCESS && flags & CU_STREAM_NON_BLOCKING) {
    found.kind = StreamRef::Kind::NonBlocking;
  }
  return found;
}

bool DriverCall::capturing(const CUpti_CallbackData& data) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  stream_capturing(stream_handle(data), &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void DriverCall::enter(const CUpti_CallbackData& data) {
  switch (function_.meaning) {
    case Meaning::Copy:
    case Meaning::BlockingCopy:
      return enter_copy(data);
    case Meaning::UnreadCopy:
      return warn("batched copies are not checked");
    case Meaning::HostFunction:  // at the entry, since the function may run before the call returns
      return on_stream(data, [](Ordering& ordering, Watches& watches, StreamRef on) {
        watches.hand_to_host_function(ordering.enqueue(on));
      });
    case Meaning::StreamSync:
    case Meaning::StreamQuery:
      return on_stream(data, [&](Ordering& ordering, Watches&, StreamRef on) { finished_ = ordering.of_stream(on); });
    case Meaning::EventSync:
    case Meaning::EventQuery:
      return if_watching([&](Ordering& ordering, Watches&) { finished_ = ordering.of_event(event(data)); });
    case Meaning::ContextSync:
      return if_watching([&](Ordering& ordering, Watches&) { finished_ = ordering.of_context(data.contextUid); });
    case Meaning::EndContext:  // its pinned memory goes with it
      return if_watching([&](Ordering& ordering, Watches& watches) {
        watches.after_wait(ordering.of_context(data.contextUid), false);
      });
    case Meaning::FreeHost: {
      Span span = host_memory.freed(slot<uintptr_t>(data, 0));
      return checker_.update([&](Ordering&, Watches& watches) { watches.release(span); }, true);
    }
    case Meaning::RegisterHost:
      return if_watching([&](Ordering&, Watches& watches) {
        watches.give_up_guards(Span::of(slot<void*>(data, 0), slot<size_t>(data, 1)).pages_touched());
      });
    default:
      return;
  }
}

void DriverCall::succeed(const CUpti_CallbackData& data) {
  switch (function_.meaning) {
    case Meaning::Copy:
      return finish_copy(data);
    case Meaning::Work:
      return on_stream(data, [](Ordering& ordering, Watches&, StreamRef on) { ordering.enqueue(on); });
    case Meaning::Record:
      return on_stream(data, [&](Ordering& ordering, Watches&, StreamRef on) { ordering.record(event(data), on); });
    case Meaning::StreamWait:
      return on_stream(data, [&](Ordering& ordering, Watches&, StreamRef on) { ordering.wait(on, event(data)); });
    case Meaning::DestroyEvent:
      return if_watching([&](Ordering& ordering, Watches&) { ordering.forget(event(data)); });
    case Meaning::StreamSync:
    case Meaning::EventSync:
    case Meaning::ContextSync:
      return finish_sync(data);
    case Meaning::BlockingCopy:
    case Meaning::StreamQuery:
    case Meaning::EventQuery:
      return if_watching([&](Ordering&, Watches& watches) {
        watches.after_wait(finished_, function_.meaning != Meaning::BlockingCopy);
      });
    case Meaning::AllocateHost:
      return host_memory.allocated(Span::of(*slot<void**>(data, 0), slot<size_t>(data, 1)));
    default:
      return;
  }
}

void DriverCall::enter_copy(const CUpti_CallbackData& data) {
  CopyEnds ends = function_.ends(data);
  std::optional<HostBuffer> source = host_memory.describe(ends.source, false);
  std::optional<HostBuffer> target = host_memory.describe(ends.target, true);
  if ((source || target) && capturing(data)) return warn("copies inside graphs are not checked");
  StreamRef on = stream(data);
  checker_.update([&](Ordering& ordering, Watches& watches) {
    const Finished& earlier = ordering.enqueue(on);
    for (const auto& buffer : {source, target}) {
      // A copy from host to host has ended when its call returns.
      if (buffer && watches.before_copy(*buffer, earlier) && !(source && target)) buffers_.push_back(*buffer);
    }
    if (source || target) finished_ = earlier;
  }, true);
}

void DriverCall::finish_copy(const CUpti_CallbackData& data) {
  if (buffers_.empty()) return;
  StreamRef on = stream(data);
  uint32_t site = checker_.session.sites.site_of_caller(), tid = checker_.session.thread_id();
  checker_.update(
      [&](Ordering& ordering, Watches& watches) { watches.add(buffers_[0], ordering.enqueue_copy(on), site, tid); });
}

void DriverCall::finish_sync(const CUpti_CallbackData& data) {
  Session& session = checker_.session;
  Sync sync{session.sites.site_of_caller(), session.spool.intern(runtime_call ? runtime_call : data.functionName),
            session.thread_id()};
  int64_t now = now_ns();
  session.spool.append(
      Call{now, now, 0, -1, data.correlationId, sync.tid, sync.api, sync.site, kNoId, kNoId, 0, 0});
  if_watching([&](Ordering&, Watches& watches) { watches.after_sync(finished_, sync); });
}

void on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* argument) {
  if (in_checker || (domain != CUPTI_CB_DOMAIN_DRIVER_API && domain != CUPTI_CB_DOMAIN_RUNTIME_API)) return;
  const auto& data = *static_cast<const CUpti_CallbackData*>(argument);
  bool entering = data.callbackSite == CUPTI_API_ENTER;
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API) {
    runtime_call = entering ? data.functionName : nullptr;
    return;
  }
  if (id >= kMostFunctions || !enabled[id].function) return;
  thread_local DriverCall* call;
  bool outermost = entering ? driver_depth++ == 0 : driver_depth > 0 && --driver_depth == 0;
  if (!outermost) return;
  in_checker = true;
  guarded([&] {
    std::unique_ptr<DriverCall> ended(std::exchange(call, nullptr));
    Checker* checker = Checker::active();
    if (checker && entering) (call = new DriverCall(*checker, enabled[id]))->enter(data);
    if (checker && !entering && ended && status_of(data) == 0) ended->succeed(data);
  });
  in_checker = false;
}

void attach(Session& session) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (!driver || !host_memory.load(driver) || !resolve(driver, "cuStreamGetFlags", stream_flags) ||
      !resolve(driver, "cuStreamIsCapturing", stream_capturing)) {
    return session.spool.note(NoteKind::CuptiFailure, -1, "the driver lacks a function that check needs");
  }
  CUpti_SubscriberHandle subscriber;
  if (!cupti.attach(session, &subscriber, on_callback, nullptr)) return;
  Checker::start(session);
  cupti.for_each_function(CUPTI_CB_DOMAIN_DRIVER_API, [&](auto id, const std::string& name, bool per_thread_stream) {
    enabled[id] = {driver_function(name), per_thread_stream};
    if (enabled[id].function) cupti.enable_callback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  });
  cupti.for_each_function(CUPTI_CB_DOMAIN_RUNTIME_API, [&](auto id, const std::string& name, bool) {
    if (name.find("Synchronize") != name.npos) cupti.enable_callback(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API, id);
  });
}

}  // namespace

STREAMSCOPE_EXPORT int InitializeInjection() {
  guarded([] {
    if (Session* session = Session::active(); session && !Checker::active()) attach(*session);
  });
  return 1;
}

}  // namespace streamscope
