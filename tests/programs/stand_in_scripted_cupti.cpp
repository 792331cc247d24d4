// A stand-in for CUPTI that knows nothing by itself: a test names its functions and hands it its records.
// It serves beside stand_in_cuda.cpp, for calls and records of any CUPTI version.
#include <cupti_activity.h>
#include <cupti_callbacks.h>

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>
#include <sstream>
#include <string>
#include <vector>

namespace {

constexpr size_t kRecordBytes = 512;
CUpti_CallbackFunc callback;
void* subscriber_data;
CUpti_BuffersCallbackRequestFunc request_buffer;
CUpti_BuffersCallbackCompleteFunc complete_buffer;
std::mutex mutex;
auto& records = *new std::string;
auto& kinds = *new std::set<uint32_t>;
uint32_t current_context = 1;
uint32_t last_correlation;

int number(const char* variable, int otherwise) { return getenv(variable) ? atoi(getenv(variable)) : otherwise; }

const std::vector<std::string>& names() {
  static auto* all = [] {
    auto* list = new std::vector<std::string>{""};
    std::istringstream words(getenv("SCRIPTED_FUNCTIONS"));
    for (std::string word; words >> word;) list->push_back(word);
    return list;
  }();
  return *all;
}

CUpti_CallbackDomain domain_of(const std::string& name) {
  return name.rfind("cuda", 0) == 0 ? CUPTI_CB_DOMAIN_RUNTIME_API : CUPTI_CB_DOMAIN_DRIVER_API;
}

}  // namespace

extern "C" {

// The two callbacks of a function, with `inside` between them. Returns the correlation id.
uint32_t scripted_call(const char* name, uint64_t* slots, int status, void (*inside)()) {
  uint32_t id = 0;
  while (names().at(id) != name) id++;
  CUpti_CallbackData data{};
  data.functionName = name;
  data.functionParams = slots;
  data.functionReturnValue = &status;
  data.context = reinterpret_cast<CUcontext>(1);
  data.contextUid = current_context;
  data.correlationId = ++last_correlation;
  for (auto site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
    data.callbackSite = site;
    callback(subscriber_data, domain_of(name), id, &data);
    if (inside && site == CUPTI_API_ENTER) inside();
  }
  return data.correlationId;
}

void scripted_context(uint32_t id) { current_context = id; }

// A record of a kind that was not enabled is dropped.
void scripted_record(const char* bytes, size_t size) {
  std::lock_guard lock(mutex);
  uint32_t kind;
  memcpy(&kind, bytes, sizeof kind);
  if (kinds.count(kind)) records.append(bytes, size).append(kRecordBytes - size, 0);
}

CUptiResult cuptiGetVersion(uint32_t* version) { return *version = number("SCRIPTED_VERSION", 130200), CUPTI_SUCCESS; }
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc function, void* data) {
  return subscriber_data = data, callback = function, CUPTI_SUCCESS;
}
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) { return CUPTI_SUCCESS; }
CUptiResult cuptiEnableCallback(uint32_t, CUpti_SubscriberHandle, CUpti_CallbackDomain, CUpti_CallbackId) {
  return CUPTI_SUCCESS;
}
CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  if (id >= names().size() || domain_of(names()[id]) != domain) return CUPTI_ERROR_INVALID_PARAMETER;
  return *name = names()[id].c_str(), CUPTI_SUCCESS;
}
CUptiResult cuptiGetStreamIdEx(CUcontext, CUstream stream, uint8_t, uint32_t* id) {
  return *id = reinterpret_cast<uint64_t>(stream), CUPTI_SUCCESS;
}
CUptiResult cuptiGetContextId(CUcontext context, uint32_t* id) {
  return *id = reinterpret_cast<uint64_t>(context), CUPTI_SUCCESS;
}
CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  return request_buffer = request, complete_buffer = complete, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (static_cast<int>(kind) == number("SCRIPTED_REFUSED_KIND", -1)) return CUPTI_ERROR_NOT_SUPPORTED;
  return kinds.insert(kind), CUPTI_SUCCESS;
}
CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind kind) { return kinds.insert(kind), CUPTI_SUCCESS; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* count) { return *count = 0, CUPTI_SUCCESS; }
CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t bytes, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + kRecordBytes : buffer;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return next < buffer + bytes ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}
CUptiResult cuptiActivityFlushAll(uint32_t) {
  std::lock_guard lock(mutex);
  uint8_t* buffer;
  size_t bytes, most;
  request_buffer(&buffer, &bytes, &most);
  complete_buffer(nullptr, 0, buffer, bytes, records.copy(reinterpret_cast<char*>(buffer), bytes));
  records.clear();
  return static_cast<CUptiResult>(number("SCRIPTED_FLUSH_ERROR", 0));
}

}  // extern "C"
