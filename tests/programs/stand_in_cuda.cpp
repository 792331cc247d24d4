// A stand-in for the driver and CUPTI in one library, for testing our three libraries without a GPU.
// It moves no data, and shows nothing about real GPUs: tests/gpu does that.
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace {

enum Id { kLaunch = 1, kSynchronize };
enum DriverId { kEventSync = 9, kContextSync, kContextSync2 = 16, kDeviceCount = 32 };
enum RuntimeId { kRecord = 3, kRuntimeEventSync, kDeviceSync };
constexpr size_t kIds = 48;
const char* const kNames[2][kIds] = {
    {nullptr, "cuLaunchKernel", "cuStreamSynchronize", "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2",
     "cuMemcpy2DAsync_v2", "cuMemcpyDtoH_v2", "cuEventRecord", "cuStreamWaitEvent", "cuEventSynchronize",
     "cuCtxSynchronize", "cuEventQuery", "cuMemHostAlloc", "cuMemFreeHost", "cuLaunchHostFunc", "cuMemcpyBatchAsync",
     "cuCtxSynchronize_v2", "cuCtxRecordEvent", "cuCtxWaitEvent", "cuStreamWaitValue32_v2", "cuEventElapsedTime_v2",
     "cuMemFree_v2", "cuMemFreeAsync", "cuMemAllocManaged", "cuMemHostRegister_v2", "cuGraphLaunch",
     "cuGraphAddHostNode", "cuIpcGetMemHandle", "cuStreamQuery", "cuStreamDestroy_v2", "cuFuncGetAttribute",
     "cuSomethingNew", "cuDeviceGetCount"},
    {nullptr, "cudaLaunchKernel_v7000", "cudaStreamSynchronize_v3020", "cudaEventRecord_v3020",
     "cudaEventSynchronize_v3020", "cudaDeviceSynchronize_v3020"}};
std::atomic<CUpti_CallbackFunc> callback;
std::atomic<bool> enabled[2][kIds], fatal_errors_enabled;
std::atomic<void*> subscriber_data;
CUpti_BuffersCallbackRequestFunc request_buffer;
CUpti_BuffersCallbackCompleteFunc complete_buffer;
std::atomic<uint32_t> last_correlation;
std::atomic<size_t> dropped;
std::atomic<int> recorded_events, flushes, launches_under_way;
std::atomic<bool> endless_kernel;
uint8_t* held_buffer;  // with the record of that kernel
std::atomic<bool> starting;  // a flush in this time ends the process
constexpr uint64_t kStreams = 64;
std::atomic<uint64_t> busy_until[kStreams];
thread_local int status;
thread_local uintptr_t current_context = 1;
std::mutex mutex;
auto& kernels = *new std::vector<CUpti_ActivityKernel9>;
constexpr size_t kPinnedBytes = 1 << 24;
char* const pinned = static_cast<char*>(mmap(0, kPinnedBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

uint64_t now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

template <typename Condition>
void wait_until(Condition holds) {
  for (int tries = 0; !holds(); tries++) {
    if (tries == 60'000) _Exit(99);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

struct Traced {
  CUpti_CallbackDomain domain;
  int id;
  CUpti_CallbackData data{};
  int result;
  CUpti_CallbackFunc told = nullptr;

  Traced(bool runtime, int id, void* parameters, int returned = status)
      : domain(runtime ? CUPTI_CB_DOMAIN_RUNTIME_API : CUPTI_CB_DOMAIN_DRIVER_API), id(id), result(returned) {
    data.functionName = kNames[runtime][id];
    data.functionParams = parameters;
    data.functionReturnValue = &result;
    data.context = reinterpret_cast<CUcontext>(current_context);
    data.contextUid = current_context;
    data.correlationId = ++last_correlation;
    tell(CUPTI_API_ENTER);
  }
  ~Traced() { tell(CUPTI_API_EXIT); }
  void tell(CUpti_ApiCallbackSite site) {
    data.callbackSite = site;
    if (site == CUPTI_API_ENTER && enabled[domain == CUPTI_CB_DOMAIN_RUNTIME_API][id]) told = callback;
    if (told && callback) told(subscriber_data, domain, id, &data);
  }
};

void run_kernel(uint64_t stream, uint64_t start_ns, uint64_t end_ns) {
  Traced outer(true, kLaunch, &stream), inner(false, kLaunch, &stream);
  launches_under_way += !!inner.told;
  CUpti_ActivityKernel9 kernel{};
  kernel.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  kernel.name = "_Z4tickPf";
  kernel.start = start_ns ? std::max(start_ns, now()) : 0;
  kernel.end = kernel.start + end_ns - start_ns;
  kernel.contextId = 1;
  kernel.streamId = stream;
  kernel.correlationId = inner.data.correlationId;
  std::lock_guard lock(mutex);
  launches_under_way -= !!inner.told;
  if (inner.told && callback && !status && !getenv("STAND_IN_LOSES_KERNELS")) kernels.push_back(kernel);
}

// It finds the driver's function as the real runtime does.
template <class Handle>
auto from_driver(const char* wanted) {
  void* function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
  for (const char* name : {"cuGetProcAddress", wanted}) {
    reinterpret_cast<decltype(&cuGetProcAddress)>(function)(name, &function, 13000, 0, nullptr);
  }
  return reinterpret_cast<CUresult (*)(Handle)>(function);
}

CUresult wait_for_all_streams() {
  for (auto& until : busy_until) while (now() < until) continue;
  return CUDA_SUCCESS;
}

}  // namespace

extern "C" {

// What programs call. A negative duration stands for a kernel that CUPTI could not time.
void launch(uint64_t stream, int64_t duration_ns) {
  uint64_t start = duration_ns < 0 ? 0 : now();
  run_kernel(stream, start, start ? start + duration_ns : 0);
}
// Like `launch`, but the kernel runs after the stream's earlier ones, and a sync waits for it.
void enqueue(uint64_t stream, int64_t duration_ns) {
  uint64_t start = std::max(now(), busy_until[stream].load());
  busy_until[stream] = start + duration_ns;
  run_kernel(stream, start, start + duration_ns);
}
int is_idle(uint64_t stream) { return now() >= busy_until[stream]; }
CUresult cuStreamSynchronize(CUstream stream) {
  Traced call(false, kSynchronize, &stream);
  while (!is_idle(reinterpret_cast<uint64_t>(stream) % kStreams)) continue;
  return CUDA_SUCCESS;
}
CUresult cuEventSynchronize(CUevent event) {
  Traced call(false, kEventSync, &event);
  while (cuEventQuery(event) != CUDA_SUCCESS) continue;
  return CUDA_SUCCESS;
}
CUresult cuCtxSynchronize() {
  Traced call(false, kContextSync, nullptr);
  return wait_for_all_streams();
}
CUresult cuCtxSynchronize_v2(CUcontext context) {
  Traced call(false, kContextSync2, &context);
  return wait_for_all_streams();
}
CUresult cuGetProcAddress(const char* name, void** function, int, cuuint64_t, CUdriverProcAddressQueryResult*) {
  bool itself = !strcmp(name, "cuGetProcAddress");
  *function = itself ? reinterpret_cast<void*>(cuGetProcAddress) : reinterpret_cast<void*>(cuStreamSynchronize);
  if (!strcmp(name, "cuEventSynchronize")) *function = reinterpret_cast<void*>(cuEventSynchronize);
  if (!strcmp(name, "cuCtxSynchronize")) *function = reinterpret_cast<void*>(cuCtxSynchronize_v2);
  return CUDA_SUCCESS;
}
void cudaStreamSynchronize(uint64_t stream) {
  static std::atomic<decltype(&cuStreamSynchronize)> found;
  if (!found) found = from_driver<CUstream>("cuStreamSynchronize");
  Traced call(true, kSynchronize, &stream);
  found.load()(reinterpret_cast<CUstream>(stream));
}
void cudaEventRecord(CUevent event, CUstream stream) {
  void* slots[] = {event, stream};
  Traced call(true, kRecord, slots);
  cuEventRecord(event, stream);
}
void cudaEventSynchronize(CUevent event) {
  auto synchronize = from_driver<CUevent>("cuEventSynchronize");
  Traced call(true, kRuntimeEventSync, &event);
  synchronize(event);
}
void cudaDeviceSynchronize() {
  auto synchronize = from_driver<CUcontext>("cuCtxSynchronize");
  Traced call(true, kDeviceSync, nullptr);
  synchronize(nullptr);
}
CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return *stream = reinterpret_cast<CUstream>(kStreams - 1), CUDA_SUCCESS;
}
// Only the callbacks of a driver function. `slots` are its parameters, 8 bytes each.
void driver_call(const char* name, uint64_t* slots, int result) {
  auto named = std::find_if(kNames[0] + 1, kNames[0] + kIds, [&](auto known) { return known && !strcmp(known, name); });
  if (named == kNames[0] + kIds) abort();
  Traced call(false, named - kNames[0], slots, result);
}
void* pinned_bytes(size_t bytes) {
  static std::atomic<size_t> used;
  void* address = pinned + used.fetch_add(bytes);
  uint64_t slots[] = {reinterpret_cast<uint64_t>(&address), bytes};
  driver_call("cuMemHostAlloc", slots, 0);
  return address;
}
int is_traced() { return callback != nullptr; }
void run_endless_kernel(int runs) { endless_kernel = runs; }
void use_context(int context) { current_context = context; }
void fail_calls_with(int error) { status = error; }
void drop_records(size_t count) { dropped += count; }
// The collector has written what one flush gave it by the time it begins the next.
void await_flush() {
  wait_until([second = flushes + 2] { return flushes >= second; });
}
void await_driver_start() {
  wait_until([] { return starting.load(); });
}
// CUPTI says so once, to a subscriber that asked, and then detaches. Records not yet flushed are lost.
void stand_in_fail_fatally() {
  CUpti_StateData state{};
  state.notification.result = CUPTI_ERROR_UNKNOWN;
  state.notification.message = "the stand-in was told to fail";
  if (callback && fatal_errors_enabled) {
    callback.load()(subscriber_data, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &state);
  }
  std::lock_guard lock(mutex);
  callback = nullptr;
  kernels.clear();
}

CUresult cuInit(unsigned) {
  if (const char* path = getenv("CUDA_INJECTION64_PATH")) {
    reinterpret_cast<int (*)()>(dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))();
  }
  if (const char* milliseconds = getenv("STAND_IN_START_MS")) {
    starting = true;
    std::this_thread::sleep_for(std::chrono::milliseconds(atoi(milliseconds)));
    starting = false;
  }
  return CUDA_SUCCESS;
}
CUresult cuDriverGetVersion(int* version) { return *version = 13000, CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int* answer, CUdevice_attribute wanted, CUdevice) {
  bool is_ats = wanted == CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES;
  bool is_hmm = wanted == CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS;
  return *answer = (is_ats && getenv("STAND_IN_HAS_ATS")) || (is_hmm && getenv("STAND_IN_HAS_HMM")), CUDA_SUCCESS;
}
// Function 1 and kernel 2 both take an int and two pointers.
CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* bytes) {
  if (reinterpret_cast<uint64_t>(function) != 1) return CUDA_ERROR_INVALID_HANDLE;
  return *offset = 8 * index, *bytes = index ? 8 : 4, index < 3 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t* offset, size_t* bytes) {
  return cuFuncGetParamInfo(reinterpret_cast<CUfunction>(reinterpret_cast<uint64_t>(kernel) - 1), index, offset, bytes);
}
CUresult cuPointerGetAttributes(unsigned, CUpointer_attribute*, void** answers, CUdeviceptr address) {
  bool is_pinned = address - reinterpret_cast<CUdeviceptr>(pinned) < kPinnedBytes;
  return *static_cast<unsigned*>(answers[0]) = is_pinned ? CU_MEMORYTYPE_HOST : 0, CUDA_SUCCESS;
}
// Stream 0 is the legacy stream, those below 20 are blocking, and the rest are not.
CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  return *flags = reinterpret_cast<uint64_t>(stream) >= 20 ? CU_STREAM_NON_BLOCKING : 0, CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  return is_idle(reinterpret_cast<uint64_t>(stream)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

// An event fires once the kernels enqueued on its stream have ended.
int events_recorded() { return recorded_events; }
CUresult cuEventCreate(CUevent* event, unsigned) { return *event = reinterpret_cast<CUevent>(new uint64_t{}), CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  recorded_events++;
  *reinterpret_cast<uint64_t*>(event) = std::max(now(), busy_until[reinterpret_cast<uint64_t>(stream)].load());
  return CUDA_SUCCESS;
}
CUresult cuEventQuery(CUevent event) {
  return *reinterpret_cast<uint64_t*>(event) <= now() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float* ms, CUevent start, CUevent end) {
  return *ms = (*reinterpret_cast<int64_t*>(end) - *reinterpret_cast<int64_t*>(start)) / 1e6, CUDA_SUCCESS;
}
// Stream 55 is of a second context.
CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return *context = reinterpret_cast<CUcontext>(reinterpret_cast<uint64_t>(stream) == 55 ? 2 : 1), CUDA_SUCCESS;
}
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return *status = CU_STREAM_CAPTURE_STATUS_NONE, CUDA_SUCCESS;
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) { return CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) {
  if (starting) return CUDA_ERROR_NOT_INITIALIZED;
  Traced call(false, kDeviceCount, &count);
  return *count = 0, CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned*, int*) { return CUDA_ERROR_INVALID_DEVICE; }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return cuStreamGetCtx(nullptr, context); }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_ERROR_INVALID_DEVICE; }

CUptiResult cuptiGetVersion(uint32_t* version) {
  return *version = getenv("STAND_IN_IS_NEWER") ? 130501 : 130001, CUPTI_SUCCESS;
}
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc function, void* data) {
  if (const char* error = getenv("STAND_IN_SUBSCRIBE_ERROR")) return static_cast<CUptiResult>(atoi(error));
  return subscriber_data = data, callback = function, CUPTI_SUCCESS;
}
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) { return callback = nullptr, CUPTI_SUCCESS; }
// As on a real GPU, it must not meet another thread's launch or unfinished work, and calls are then counted anew.
CUptiResult cuptiFinalize() {
  std::lock_guard lock(mutex);
  if (launches_under_way || held_buffer) abort();
  last_correlation = 0;
  return callback = nullptr, CUPTI_SUCCESS;
}
CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  if (domain != CUPTI_CB_DOMAIN_STATE) enabled[domain == CUPTI_CB_DOMAIN_RUNTIME_API][id] = on;
  else if (id == CUPTI_CBID_STATE_FATAL_ERROR) fatal_errors_enabled = on;
  return CUPTI_SUCCESS;
}
CUptiResult cuptiEnableDomain(uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain) {
  if (domain != CUPTI_CB_DOMAIN_STATE) return CUPTI_ERROR_INVALID_PARAMETER;
  return fatal_errors_enabled = on, CUPTI_SUCCESS;
}
CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  *name = id < kIds ? kNames[domain == CUPTI_CB_DOMAIN_RUNTIME_API][id] : nullptr;
  return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}
CUptiResult cuptiGetStreamIdEx(CUcontext, CUstream stream, uint8_t, uint32_t* id) {
  return *id = reinterpret_cast<uint64_t>(stream), CUPTI_SUCCESS;
}
CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  return request_buffer = request, complete_buffer = complete, CUPTI_SUCCESS;
}
CUptiResult cuptiActivityEnable(CUpti_ActivityKind) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityEnableAndDump(CUpti_ActivityKind) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* count) {
  return *count = dropped.exchange(0), CUPTI_SUCCESS;
}
CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t bytes, CUpti_Activity** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + sizeof kernels[0] : buffer;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return next < buffer + bytes ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}
CUptiResult cuptiActivityFlushAll(uint32_t forced) {
  if (starting) abort();
  std::lock_guard lock(mutex);
  flushes++;
  size_t bytes, most;
  if (endless_kernel && !held_buffer) request_buffer(&held_buffer, &bytes, &most);
  if (held_buffer && (forced || !endless_kernel)) complete_buffer(nullptr, 0, std::exchange(held_buffer, nullptr), 0, 0);
  while (!kernels.empty()) {
    uint8_t* buffer;
    request_buffer(&buffer, &bytes, &most);
    size_t count = std::min(kernels.size(), bytes / sizeof kernels[0]);
    memcpy(buffer, &kernels[kernels.size() - count], count * sizeof kernels[0]);
    kernels.resize(kernels.size() - count);
    complete_buffer(nullptr, 0, buffer, bytes, count * sizeof kernels[0]);
  }
  return CUPTI_SUCCESS;
}

}  // extern "C"
