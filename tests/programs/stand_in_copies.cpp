// A stand-in for the driver and CUPTI that passes any driver call to the checker's callbacks. It moves
// no data, and shows nothing about real GPUs: tests/gpu does that.
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iterator>

namespace {

const char* const kNames[] = {
    "", "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2", "cuMemcpy2DAsync_v2", "cuMemcpyDtoH_v2", "cuLaunchKernel",
    "cuEventRecord", "cuStreamWaitEvent", "cuStreamSynchronize", "cuEventSynchronize", "cuCtxSynchronize",
    "cuEventQuery", "cuMemHostAlloc", "cuMemFreeHost", "cuLaunchHostFunc", "cuMemcpyBatchAsync"};
constexpr size_t kPinnedBytes = 1 << 24;
CUpti_CallbackFunc callback;
char* const pinned = static_cast<char*>(mmap(0, kPinnedBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));

}  // namespace

extern "C" {

// `slots` are the function's parameters, 8 bytes each.
void driver_call(const char* name, uint64_t* slots, int result) {
  auto named = std::find_if(std::begin(kNames), std::end(kNames), [&](auto known) { return !strcmp(known, name); });
  CUpti_CallbackData data{};
  data.functionName = *named;
  data.functionParams = slots;
  data.functionReturnValue = &result;
  data.contextUid = 1;
  for (auto site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
    data.callbackSite = site;
    if (callback) callback(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, named - kNames, &data);
  }
}

void* pinned_bytes(size_t bytes) {
  static size_t used;
  void* address = pinned + used;
  used += bytes;
  uint64_t slots[] = {reinterpret_cast<uint64_t>(&address), bytes};
  driver_call("cuMemHostAlloc", slots, 0);
  return address;
}

CUresult cuInit(unsigned) {
  reinterpret_cast<int (*)()>(dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection"))();
  return CUDA_SUCCESS;
}
CUresult cuDriverGetVersion(int* version) { return *version = 13000, CUDA_SUCCESS; }
CUresult cuPointerGetAttributes(unsigned, CUpointer_attribute*, void** answers, CUdeviceptr address) {
  bool is_pinned = address - reinterpret_cast<CUdeviceptr>(pinned) < kPinnedBytes;
  return *static_cast<unsigned*>(answers[0]) = is_pinned ? CU_MEMORYTYPE_HOST : 0, CUDA_SUCCESS;
}
// Stream 0 is the legacy stream, those from 10 are blocking, and those from 20 are not.
CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  return *flags = reinterpret_cast<uint64_t>(stream) >= 20 ? CU_STREAM_NON_BLOCKING : 0, CUDA_SUCCESS;
}
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return *status = CU_STREAM_CAPTURE_STATUS_NONE, CUDA_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t* version) { return *version = 130001, CUPTI_SUCCESS; }
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc function, void*) {
  return callback = function, CUPTI_SUCCESS;
}
CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || id >= std::size(kNames)) return CUPTI_ERROR_INVALID_PARAMETER;
  return *name = kNames[id], CUPTI_SUCCESS;
}
CUptiResult cuptiGetStreamIdEx(CUcontext, CUstream stream, uint8_t, uint32_t* id) {
  return *id = reinterpret_cast<uint64_t>(stream), CUPTI_SUCCESS;
}

}  // extern "C"

// The checker opens these too, but needs nothing from them.
#define SUCCEEDS(name) int stand_in_##name() asm(#name); int stand_in_##name() { return 0; }
SUCCEEDS(cuptiUnsubscribe) SUCCEEDS(cuptiEnableCallback) SUCCEEDS(cuptiActivityRegisterTimestampCallback)
SUCCEEDS(cuptiActivityRegisterCallbacks) SUCCEEDS(cuptiActivityEnable) SUCCEEDS(cuptiActivityEnableAndDump)
SUCCEEDS(cuptiActivityDisable) SUCCEEDS(cuptiActivityFlushAll) SUCCEEDS(cuptiActivityGetNextRecord)
SUCCEEDS(cuptiActivityGetNumDroppedRecords)
