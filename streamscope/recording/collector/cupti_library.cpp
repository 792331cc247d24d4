#include "cupti_library.h"

#include "session.h"

namespace streamscope {

constexpr uint32_t kOldestVersion = 26;  // 12.8

bool Cupti::load(void* library) {
  if (library) resolve(library, "cuptiGetContextId", context_id);
  if (library) resolve(library, "cuptiFinalize", finalize);
  return library && resolve(library, "cuptiGetVersion", version) &&
         resolve(library, "cuptiSubscribe", subscribe) && resolve(library, "cuptiUnsubscribe", unsubscribe) &&
         resolve(library, "cuptiEnableCallback", enable_callback) &&
         resolve(library, "cuptiGetCallbackName", callback_name) &&
         resolve(library, "cuptiGetStreamIdEx", stream_id) &&
         resolve(library, "cuptiActivityRegisterTimestampCallback", register_clock) &&
         resolve(library, "cuptiActivityRegisterCallbacks", register_buffers) &&
         resolve(library, "cuptiActivityEnable", enable) &&
         resolve(library, "cuptiActivityEnableAndDump", enable_and_dump) &&
         resolve(library, "cuptiActivityDisable", disable) && resolve(library, "cuptiActivityFlushAll", flush) &&
         resolve(library, "cuptiActivityGetNextRecord", next_record) &&
         resolve(library, "cuptiActivityGetNumDroppedRecords", dropped_records);
}

bool Cupti::open(Session& session) {
  uint32_t found = 0;
  auto usable = [&](const char* name, int flags) {
    return load(dlopen(name, RTLD_NOW | flags)) && version(&found) == CUPTI_SUCCESS && found >= kOldestVersion;
  };
  // Two copies of CUPTI cannot both attach to the driver, so one that the program has loaded comes first.
  const Options& options = session.options;
  bool loaded = !options.cupti_forced &&
                (usable("libcupti.so.13", RTLD_NOLOAD) || usable("libcupti.so.12", RTLD_NOLOAD));
  if (!loaded && !usable(options.cupti.c_str(), 0)) {
    const char* error = dlerror();
    session.spool.note(NoteKind::CuptiFailure, -1, error ? error : options.cupti + " is older than 12.8");
    return false;
  }
  version_number = found;
  session.spool.note(NoteKind::Cupti, found);
  return true;
}

bool Cupti::attach(Session& session, CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback,
                   void* argument) {
  if (!version_number && !open(session)) return false;
  CUptiResult result = subscribe(subscriber, callback, argument);
  if (result != CUPTI_SUCCESS) session.spool.note(NoteKind::CuptiFailure, result, "cuptiSubscribe");
  return result == CUPTI_SUCCESS;
}

}  // namespace streamscope
