#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

#include "support.h"

namespace streamscope {

// The CUPTI functions that we use. It is opened at run time, so that one build serves 12.8 to 13.
struct Cupti {
  decltype(cuptiGetVersion)* version;
  decltype(cuptiSubscribe)* subscribe;
  decltype(cuptiUnsubscribe)* unsubscribe;
  decltype(cuptiEnableCallback)* enable_callback;
  decltype(cuptiGetCallbackName)* callback_name;
  decltype(cuptiGetStreamIdEx)* stream_id;
  decltype(cuptiActivityRegisterTimestampCallback)* register_clock;
  decltype(cuptiActivityRegisterCallbacks)* register_buffers;
  decltype(cuptiActivityEnable)* enable;
  decltype(cuptiActivityEnableAndDump)* enable_and_dump;
  decltype(cuptiActivityDisable)* disable;
  decltype(cuptiActivityFlushAll)* flush;
  decltype(cuptiActivityGetNextRecord)* next_record;
  decltype(cuptiActivityGetNumDroppedRecords)* dropped_records;

  bool load(void* library) {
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
};

}  // namespace streamscope
