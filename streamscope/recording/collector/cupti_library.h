#pragma once

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

#include <atomic>
#include <cstring>

#include "call_traits.h"
#include "support.h"

namespace streamscope {

class Session;

constexpr CUpti_CallbackId kMostFunctions = 2048;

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
  decltype(cuptiGetContextId)* context_id;  // may be null, as may the next
  decltype(cuptiFinalize)* finalize;
  uint32_t version_number;
  // CUPTI counts calls anew each time that it is attached. Our ids go on.
  std::atomic<uint32_t> earlier_calls{0};
  uint32_t id_of(uint32_t correlation) const { return earlier_calls + correlation; }

  // Both put a failure into the spool, for the runner to explain. The second subscribes, after opening if need be.
  bool open(Session& session);
  bool attach(Session& session, CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback, void* argument);

  // Calls visit(id, traits) for each function of the domain.
  template <class Visit>
  void for_each_function(CUpti_CallbackDomain domain, Visit&& visit) const {
    for (CUpti_CallbackId id = 1; id < kMostFunctions; id++) {
      const char* name = nullptr;
      if (callback_name(domain, id, &name) == CUPTI_SUCCESS && name) visit(id, traits_of(name));
    }
  }

 private:
  bool load(void* library);
};

// A callback's parameter, where the function's parameters up to it each fill 8 bytes.
template <class Value>
Value slot(const CUpti_CallbackData& data, int index) {
  Value value;
  memcpy(&value, static_cast<const uint64_t*>(data.functionParams) + index, sizeof value);
  return value;
}

inline int status_of(const CUpti_CallbackData& data) {
  return data.functionReturnValue ? *static_cast<const int*>(data.functionReturnValue) : -1;
}

}  // namespace streamscope
