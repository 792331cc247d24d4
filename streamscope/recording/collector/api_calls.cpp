#include "api_calls.h"

#include <algorithm>
#include <utility>

#include "launch_sites.h"
#include "session.h"

namespace streamscope {
namespace {

constexpr int kNotReady = 600;  // the same number in the runtime and the driver

struct CallInProgress {
  ApiCalls* owner;
  uint32_t attachment;
  int depth;
  uint32_t tid;
  bool kept, passes_context;
  LaunchingThreads::Thread launching;
  Call call;
  LaunchSites* launch_sites;
};

// Kept out of line, or the compiler asks the loader for the address again at each use.
__attribute__((noinline)) CallInProgress& call_in_progress() {
  thread_local CallInProgress in_progress;
  return in_progress;
}

void forget_launch_sites() {
  LaunchSites*& sites = call_in_progress().launch_sites;
  delete sites;
  sites = nullptr;
}

LaunchSites& launch_sites_of_thread(CallSites& all) {
  LaunchSites*& sites = call_in_progress().launch_sites;
  if (!sites) {
    sites = new LaunchSites(all);
    when_thread_ends<forget_launch_sites>();
  }
  return *sites;
}

// An attachment may have ended in the middle of a thread's call.
CallInProgress& call_in_progress(ApiCalls* owner, uint32_t attachment) {
  CallInProgress& thread = call_in_progress();
  if (thread.owner != owner) {
    forget_launch_sites();
    thread = {};
    thread.owner = owner;
  }
  if (thread.attachment != attachment) {
    thread.attachment = attachment;
    thread.depth = 0;
    thread.launching = {};
  }
  return thread;
}

}  // namespace

std::array<ApiCalls::Function, kMostFunctions> ApiCalls::driver_, ApiCalls::runtime_;

void ApiCalls::enable(CUpti_SubscriberHandle subscriber) {
  if (!std::exchange(functions_known_, true)) learn_functions();
  for (CUpti_CallbackId id = 1; id < kMostFunctions; id++) {
    if (driver_[id].hooked) cupti_.enable_callback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    if (runtime_[id].hooked) cupti_.enable_callback(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API, id);
  }
  open_captures_ = 0;
  attachment_++;
  threads_.reset();
  enabled_ = keeps_ = true;
}

const LaunchingThreads::Thread& ApiCalls::this_thread() { return call_in_progress(this, attachment_).launching; }

void ApiCalls::forget_this_thread() {
  ApiCalls* owner = call_in_progress().owner;
  owner->threads_.forget(call_in_progress(owner, owner->attachment_).launching);
}

void ApiCalls::learn_functions() {
  for (CUpti_CallbackDomain domain : {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API}) {
    auto& functions = domain == CUPTI_CB_DOMAIN_DRIVER_API ? driver_ : runtime_;
    cupti_.for_each_function(domain, [&](CUpti_CallbackId id, CallTraits traits) {
      if (traits.ignored) return;
      if (traits.begins_capture) traits.tells = Tells::CaptureBegins;
      if (traits.ends_capture) traits.tells = Tells::CaptureEnds;
      if (domain == CUPTI_CB_DOMAIN_RUNTIME_API) traits.tells = Tells::Nothing;  // its driver calls will
      traits.passes_context |= traits.tells == Tells::Context;
      traits.stack |= traits.ends_context || (traits.makes_work && session_.options.launch_stacks == LaunchStacks::Every);
      static_cast<CallTraits&>(functions[id]) = traits;
      functions[id].name = 0;
      functions[id].hooked = true;
    });
  }
}

bool ApiCalls::on_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const CUpti_CallbackData& data) {
  if (!enabled_ || id >= kMostFunctions) return false;
  Function& function = (domain == CUPTI_CB_DOMAIN_DRIVER_API ? driver_ : runtime_)[id];
  CallInProgress& thread = call_in_progress(this, attachment_);
  Call& call = thread.call;
  if (data.context) session_.spool.end_idleness();

  if (data.callbackSite == CUPTI_API_ENTER) {
    uint32_t correlation = cupti_.id_of(data.correlationId);
    if (function.ends_context) session_.tracer.flush(0);  // its records would go with it
    if (function.launches_graph) session_.tracer.announce_graph_launch(correlation);
    if (data.context) session_.tracer.rare_kinds().meet_context(data.contextUid);
    session_.tracer.rare_kinds().before_call(function);
    if (thread.depth++ == 0) {
      if (function.makes_work && !thread.launching.launches) when_thread_ends<forget_this_thread>();
      threads_.enter(thread.launching, function.makes_work, function.launches_graph);
      call.start = now_ns();
      thread.kept = keeps_ && session_.window.holds(call.start);
      if (!thread.kept) return false;
      if (!thread.tid) thread.tid = session_.thread_id();
      thread.passes_context = function.passes_context;
      begin(call, thread.tid, function, data);
    } else if (thread.kept && function.makes_work && correlation != call.correlation) {
      session_.spool.append(Alias{correlation, call.correlation});
    }
    return false;
  }
  if (thread.depth == 0) return false;  // tracing began inside this call
  if (function.tells != Tells::Nothing && (function.tells != Tells::Context || thread.passes_context)) {
    listen(thread.kept ? &call : nullptr, function, data);
  }
  if (--thread.depth > 0) return false;
  if (data.context) session_.tracer.note_driver_is_up();
  if (thread.kept) guarded([&] { finish(call, function, data); });
  threads_.leave(thread.launching);
  return !function.ends_context;
}

void ApiCalls::finish(Call& call, const Function& function, const CUpti_CallbackData& data) {
  call.status = status_of(data);
  if (data.context && call.context == kNoId) call.context = data.contextUid;
  read_arguments(call, function, data);
  call.end = now_ns();
  if (call.status != 0 && call.status != kNotReady && call.site == kNoId) call.site = session_.sites.site_of_caller();
  session_.spool.append(call);
}

void ApiCalls::begin(Call& call, uint32_t tid, Function& function, const CUpti_CallbackData& data) {
  if (!function.name) function.name = session_.spool.intern(data.functionName);
  call = {call.start, 0, 0, -1, cupti_.id_of(data.correlationId), tid, function.name, kNoId, kNoId, kNoId, 0, 0};
  if (function.stack) {
    call.site = session_.sites.site_of_caller();
  } else if (function.makes_work && session_.options.launch_stacks == LaunchStacks::Budgeted) {
    call.site = launch_sites_of_thread(session_.sites).site_of_caller(call.start);
  } else {
    return;
  }
  call.tracer_ns = std::min<int64_t>(now_ns() - call.start, INT32_MAX);
}

// The handles of a failed call may be invalid, so they are left alone.
void ApiCalls::read_arguments(Call& call, const Function& function, const CUpti_CallbackData& data) const {
  if (!data.functionParams || (call.status != 0 && call.status != kNotReady)) return;
  if (function.handle != kNoSlot) call.handle = slot<uint64_t>(data, function.handle);
  if (function.allocated != kNoSlot) call.handle = *slot<const uint64_t*>(data, function.allocated);
  if (function.bytes != kNoSlot) call.bytes = slot<int64_t>(data, function.bytes);
  if (function.stream != kNoSlot) read_stream(call, slot<CUstream>(data, function.stream), function, data);
}

// `call` is the outermost call, or null outside the window.
void ApiCalls::listen(Call* call, const Function& function, const CUpti_CallbackData& data) {
  // A launch's stream comes with its work, so it is looked up only while a capture may swallow that.
  bool is_launch = function.tells == Tells::LaunchStream || function.tells == Tells::LaunchConfig;
  if (is_launch && (!call || open_captures_.load(std::memory_order_relaxed) == 0)) return;
  if (function.tells == Tells::CaptureEnds && open_captures_ > 0) open_captures_--;  // a spoilt one ends too
  if (status_of(data) != 0 || !data.functionParams) return;
  uint64_t graph_flags = 0;
  switch (function.tells) {
    case Tells::Context:
      if (uint32_t id; call && cupti_.context_id && slot<CUcontext>(data, 0) &&
                       cupti_.context_id(slot<CUcontext>(data, 0), &id) == CUPTI_SUCCESS) {
        call->context = id;
      }
      return;
    case Tells::CaptureBegins:
      open_captures_++;
      return;
    case Tells::LaunchStream:
      return read_stream(*call, slot<CUstream>(data, function.driver_stream), function, data);
    case Tells::LaunchConfig:
      return read_stream(*call, slot<const CUlaunchConfig*>(data, 0)->hStream, function, data);
    case Tells::GraphFlags:
      graph_flags = slot<uint64_t>(data, function.flags);
      break;
    case Tells::GraphParameters:
      graph_flags = slot<const CUDA_GRAPH_INSTANTIATE_PARAMS*>(data, 2)->flags;
      break;
    default:
      return;
  }
  if (graph_flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH && !device_graph_noted_.exchange(true)) {
    session_.spool.note(NoteKind::DeviceGraph);
  }
}

void ApiCalls::read_stream(Call& call, CUstream stream, const Function& function,
                           const CUpti_CallbackData& data) const {
  // A stream of the program's own may belong to another context than the current one.
  bool own_stream = stream && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD;
  uint32_t id;
  if (cupti_.stream_id(own_stream ? nullptr : data.context, stream, function.per_thread_stream, &id) ==
      CUPTI_SUCCESS) {
    call.stream = id;
  }
}

}  // namespace streamscope
