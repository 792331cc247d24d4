#include "driver_call.h"

#include <list>

#include "arguments.h"

namespace streamscope {
namespace {

decltype(cuStreamGetFlags)* stream_flags;
decltype(cuStreamIsCapturing)* stream_capturing;
decltype(cuStreamGetCtx)* stream_context;
decltype(cuStreamGetId)* stream_id;
std::atomic<bool> order_is_hidden;
// Under the checker's lock.
auto& destroyed_streams = *new std::list<StreamRef>;
constexpr size_t kMostRetried = 64;
auto& event_records = *new std::unordered_map<const void*, IssuedRef>;

constexpr char kManaged[] = "the process has managed memory, whose use by the host cannot be seen";
constexpr char kRegistered[] = "the process has registered host memory, whose use by the host cannot be seen";

uint32_t context_number(CUcontext context) {
  static auto& numbers = *new std::unordered_map<CUcontext, uint32_t>;
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  return numbers.try_emplace(context, numbers.size()).first->second;
}

template <class Properties>
bool is_device_memory(const Properties* properties, CUmemAllocationType Properties::* type) {
  return properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE && properties->*type == CU_MEM_ALLOCATION_TYPE_PINNED;
}

// After a wait that may have been for anything, no early use of a buffer can be proven.
void allow_for_hidden_order(const Ordering& ordering, Watches& watches) {
  if (order_is_hidden) watches.hand_to_host_function(ordering.of_everything());
}

}  // namespace

bool DriverCall::load(void* driver) {
  resolve(driver, "cuStreamGetId", stream_id);
  return host_memory.load(driver) && resolve(driver, "cuStreamGetFlags", stream_flags) &&
         resolve(driver, "cuStreamIsCapturing", stream_capturing) &&
         resolve(driver, "cuStreamGetCtx", stream_context) && load_for_work(driver);
}

std::string DriverCall::name_of(const CUpti_CallbackData& data) { return {data.functionName, strcspn(data.functionName, "_")}; }

CUstream DriverCall::stream_handle(const CUpti_CallbackData& data) const {
  CUstream handle = stream_argument(traits_, data);
  return handle ? handle : traits_.per_thread_stream ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

StreamRef DriverCall::stream(const CUpti_CallbackData& data) const {
  CUstream handle = stream_handle(data);
  unsigned flags = 0;
  bool special = handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
  CUcontext context = data.context;
  if (!special && stream_context(handle, &context) != CUDA_SUCCESS) context = data.context;
  StreamRef found{context_number(context), kNoId, StreamRef::Kind::Blocking};
  if (cupti_) {
    cupti_->stream_id(special ? data.context : nullptr, stream_argument(traits_, data), traits_.per_thread_stream,
                      &found.id);
  } else if (unsigned long long id; stream_id && stream_id(handle, &id) == CUDA_SUCCESS) {
    found.id = id;
  }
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

uint32_t DriverCall::context_of(const CUpti_CallbackData& data) const {
  CUcontext named = traits_.names_context && data.functionParams ? slot<CUcontext>(data, 0) : nullptr;
  return context_number(named ? named : data.context);
}

void DriverCall::lose_sight(const std::string& cause) {
  checker_.update_all([&](Ordering&, Watches&, Reliances& reliances) { reliances.lose_sight(cause); });
}

void DriverCall::lose_sight_of_order(const std::string& cause) {
  lose_sight(cause);
  checker_.update([&](Ordering&, Watches&) { checker_.hide_order(); });
}

void DriverCall::share(const CUpti_CallbackData& data) {
  lose_sight("the process calls " + name_of(data) + ", so others may use its memory or events unseen");
  checker_.update([&](Ordering&, Watches& watches) { watches.stop_guarding_claims(); });
}

void DriverCall::enter(const CUpti_CallbackData& data) {
  switch (traits_.check) {
    case Meaning::Copy:
    case Meaning::BlockingCopy:
      enter_copy(data);
      return begin_collecting(data);
    case Meaning::Work:
      return begin_collecting(data);
    case Meaning::UnreadCopy:
      return warn("batched copies are not checked");
    case Meaning::HiddenOrder:
      if (!order_is_hidden.exchange(true)) {
        warn("order that comes from value waits, external semaphores or green contexts is not checked");
        if (checker_.footprints) checker_.footprints->stop("work may wait for later work");
        checker_.update([&](Ordering&, Watches&) { checker_.hide_order(); });
      }
      return;
    case Meaning::HostFunction: {  // at the entry, since the function may run before the call returns
      if (checker_.footprints) checker_.footprints->expect_host_functions();
      bool runs = on_stream(data, [&](Ordering& ordering, Watches& watches, Reliances& reliances, StreamRef on) {
        reliances.add_host_function(ordering.issue(on));
        watches.hand_to_host_function(ordering.enqueue(on));
        checker_.conflicts().after_hint(ordering.enqueue(on));
      });
      if (!runs) lose_sight_of_order(kGraph);
      return;
    }
    case Meaning::StreamSync:
    case Meaning::StreamQuery:
      on_stream(data, [&](Ordering& ordering, Watches&, Reliances& reliances, StreamRef on) {
        finished_ = ordering.of_stream(on);
        if (traits_.check == Meaning::StreamQuery) reliances.before_query(finished_);
      });
      return;
    case Meaning::EventSync:
    case Meaning::EventQuery:
      return checker_.update_all([&](Ordering& ordering, Watches&, Reliances& reliances) {
        finished_ = ordering.of_event(event(data));
        if (traits_.check == Meaning::EventQuery) reliances.before_query(finished_);
      });
    case Meaning::ContextSync: {
      uint32_t context = context_of(data);
      return checker_.update([&](Ordering& ordering, Watches&) { finished_ = ordering.of_context(context); });
    }
    case Meaning::ReadTimer:
      return read_timer(data);
    case Meaning::DestroyStream:
      on_stream(data, [&](Ordering& ordering, Watches&, Reliances& reliances, StreamRef on) {
        // Its sync is often still in question, so it is tried again when later streams are destroyed.
        if (destroyed_streams.size() == kMostRetried) destroyed_streams.pop_front();
        destroyed_streams.push_back(on);
        destroyed_streams.remove_if([&](StreamRef gone) {
          if (!reliances.forget(Ticket{gone.key(), ordering.of_stream(gone).latest(gone.key())})) return false;
          ordering.forget(gone);
          checker_.conflicts().forget(gone.key());
          return true;
        });
      });
      return;
    case Meaning::ForgetGraph:  // one that is destroyed is freed only once its work has ended
      return checker_.update([&](Ordering& ordering, Watches&) {
        graph_orders.erase(slot<const void*>(data, 0));
        if (strstr(data.functionName, "Destroy")) ordering.forget(slot<const void*>(data, 0));
      });
    case Meaning::EndContext:
    case Meaning::ReleaseContext:
    case Meaning::FreeHost:
    case Meaning::Free:
    case Meaning::Release:
      return enter_release(data);
    case Meaning::RegisterHost:
      return checker_.update([&](Ordering&, Watches& watches) {
        watches.give_up_guards(Span::of(slot<void*>(data, 0), slot<size_t>(data, 1)).pages_touched());
      });
    default:
      return;
  }
}

void DriverCall::read_timer(const CUpti_CallbackData& data) {
  Session& session = checker_.session;
  Issued call{
      {Conflicts::kHost, 0}, checker_.footprints ? session.sites.site_of_caller() : kNoId, session.thread_id(), 0};
  checker_.update_all([&](Ordering&, Watches&, Reliances& reliances) {
    for (int index : {1, 2}) {
      const void* timed = slot<const void*>(data, index);
      reliances.read_time(timed);
      if (event_records.count(timed)) checker_.conflicts().before_timer(event_records.at(timed), call);
    }
  });
}

void DriverCall::enter_release(const CUpti_CallbackData& data) {
  Meaning meaning = traits_.check;
  uintptr_t address = meaning == Meaning::Free || meaning == Meaning::FreeHost ? slot<uintptr_t>(data, 0) : 0;
  if (meaning == Meaning::Free && !address) return;
  Span pinned = meaning == Meaning::FreeHost ? host_memory.freed(address) : Span{};
  uint32_t context = context_of(data);
  Session& session = checker_.session;
  std::optional<Allocation> freed = checker_.footprints ? checker_.footprints->allocations.at(address) : std::nullopt;
  Issued call{{Conflicts::kHost, 0},
              freed ? session.sites.site_of_caller() : kNoId,
              session.thread_id(),
              session.spool.intern(name_of(data))};
  checker_.update_all(
      [&](Ordering& ordering, Watches& watches, Reliances& reliances) {
        if (freed) {
          checker_.conflicts().before_free(freed->span, call);
          if (freed->memory == Memory::Managed) watches.release(freed->span);
        } else {
          reliances.rely_on_all("its work may use what " + name_of(data) + " releases");
        }
        reliances.remove_unguarded(address);
        watches.remove_pinned(address);
        watches.release(pinned);
        // A context's pinned memory goes with it.
        if (meaning == Meaning::EndContext) watches.after_wait(ordering.of_context(context), false);
      },
      true);
}

void DriverCall::succeed(const CUpti_CallbackData& data) {
  switch (traits_.check) {
    case Meaning::Copy:
    case Meaning::BlockingCopy:
      return finish_copy(data);
    case Meaning::Work:
      return finish_work(data);
    case Meaning::Record: {
      uint32_t tid = checker_.session.thread_id();
      bool runs = on_stream(data, [&](Ordering& ordering, Watches&, Reliances& reliances, StreamRef on) {
        reliances.record(event(data), ordering.enqueue(on));
        Ticket ticket = ordering.record(event(data), on);
        if (checker_.footprints) event_records[event(data)] = std::make_shared<Issued>(Issued{ticket, kNoId, tid, 0});
      });
      bool has_flags = traits_.flags != kNoSlot;
      if (!runs && has_flags && slot<unsigned>(data, traits_.flags) & CU_EVENT_RECORD_EXTERNAL)
        lose_sight_of_order(kGraph);
      return;
    }
    case Meaning::StreamWait:
      on_stream(data, [&](Ordering& ordering, Watches&, Reliances&, StreamRef on) { ordering.wait(on, event(data)); });
      return;
    case Meaning::ContextRecord:
      return checker_.update_all([&](Ordering& ordering, Watches&, Reliances& reliances) {
        ordering.record_context(event(data), context_of(data));
        reliances.record(event(data), ordering.of_event(event(data)));
      });
    case Meaning::ContextWait:
      return checker_.update(
          [&](Ordering& ordering, Watches&) { ordering.wait_in_context(context_of(data), event(data)); });
    case Meaning::DestroyEvent:
      return checker_.update_all([&](Ordering& ordering, Watches&, Reliances& reliances) {
        ordering.forget(event(data));
        event_records.erase(event(data));
        reliances.forget(event(data));
      });
    case Meaning::StreamSync:
    case Meaning::EventSync:
    case Meaning::ContextSync:
      return finish_sync(data);
    case Meaning::StreamQuery:
    case Meaning::EventQuery:
      if (checker_.footprints)
        checker_.update([&](Ordering&, Watches&) { checker_.conflicts().after_hint(finished_); });
      return finish_wait();
    case Meaning::AllocateHost: {
      Span span = Span::of(*slot<void**>(data, 0), slot<size_t>(data, 1));
      if (span.empty()) return;
      host_memory.allocated(span);
      return checker_.update([&](Ordering&, Watches& watches) { watches.add_pinned(span); });
    }
    case Meaning::EndContext:
    case Meaning::ReleaseContext:
      for (uintptr_t address : host_memory.prune()) {
        checker_.update([&](Ordering&, Watches& watches) { watches.remove_pinned(address); });
      }
      return;
    case Meaning::RegisterHost:
      return checker_.update_all([&](Ordering&, Watches&, Reliances& reliances) {
        reliances.add_unguarded(slot<uintptr_t>(data, 0), kRegistered);
      });
    case Meaning::AllocateManaged: {
      uintptr_t address = *slot<uintptr_t*>(data, 0);  // outside the lock, since it may lie in guarded memory
      return checker_.update_all(
          [&](Ordering&, Watches&, Reliances& reliances) { reliances.add_unguarded(address, kManaged); });
    }
    case Meaning::FindGlobal:
      if (auto* address = slot<uintptr_t*>(data, 0); address && host_memory.is_managed(*address)) lose_sight(kManaged);
      return;
    case Meaning::CreateMemory:
      if (!is_device_memory(slot<const CUmemAllocationProp*>(data, 2), &CUmemAllocationProp::type)) share(data);
      return;
    case Meaning::CreatePool:
      if (!is_device_memory(slot<const CUmemPoolProps*>(data, 1), &CUmemPoolProps::allocType)) share(data);
      return;
    case Meaning::Share:
      return share(data);
    case Meaning::GraphReachesHost:  // with footprints, a launch tells of each node
      return checker_.footprints ? void() : lose_sight(kGraph);
    case Meaning::NotUnderstood:
      return lose_sight_of_order("the process calls " + name_of(data) + ", which check does not understand");
    default:
      return;
  }
}

void DriverCall::finish_wait() {
  if (!checker_.watches_anything()) return;
  checker_.update([&](Ordering& ordering, Watches& watches) {
    watches.after_wait(finished_, traits_.check != Meaning::BlockingCopy);
    allow_for_hidden_order(ordering, watches);
  });
}

void DriverCall::finish_sync(const CUpti_CallbackData& data) {
  Session& session = checker_.session;
  Sync sync{session.sites.site_of_caller(), session.spool.intern(runtime_call ? runtime_call : data.functionName),
            session.thread_id()};
  int64_t now = now_ns();
  session.spool.append(Call{now, now, 0, -1, data.correlationId, sync.tid, sync.api, sync.site, kNoId, kNoId, 0, 0});
  checker_.count_unseen_uses();
  checker_.update_all([&](Ordering& ordering, Watches& watches, Reliances& reliances) {
    if (watches.after_sync(finished_, sync)) reliances.will_stay(sync);
    allow_for_hidden_order(ordering, watches);
    reliances.after_sync(finished_, sync);
    if (checker_.footprints) checker_.conflicts().after_sync(finished_, sync);
    if (reliances.any_open() && !reliances.knows_footprints) watches.close_pinned();
  });
}

}  // namespace streamscope
