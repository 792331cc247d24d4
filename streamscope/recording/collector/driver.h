#pragma once

#include <cuda.h>

#include "support.h"

namespace streamscope {

// The driver functions that we call ourselves. We never load or initialise the driver for the host.
struct Driver {
  decltype(cuStreamGetCtx)* stream_context;
  decltype(cuStreamIsCapturing)* stream_capturing;
  decltype(cuStreamGetFlags)* stream_flags;
  decltype(cuStreamQuery)* query_stream;
  decltype(cuThreadExchangeStreamCaptureMode)* exchange_capture_mode;
  decltype(cuCtxPushCurrent)* push_context;
  decltype(cuCtxPopCurrent)* pop_context;
  decltype(cuCtxSynchronize)* synchronize;
  decltype(cuDeviceGetCount)* device_count;
  decltype(cuDevicePrimaryCtxGetState)* primary_state;
  decltype(cuDevicePrimaryCtxRetain)* retain_primary;
  decltype(cuDevicePrimaryCtxRelease)* release_primary;
  decltype(cuEventCreate)* create_event;
  decltype(cuEventRecord)* record_event;
  decltype(cuEventQuery)* query_event;
  decltype(cuEventElapsedTime)* elapsed_ms;

  bool load() {
    void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    return library && resolve(library, "cuStreamGetCtx", stream_context) &&
           resolve(library, "cuStreamIsCapturing", stream_capturing) &&
           resolve(library, "cuStreamGetFlags", stream_flags) && resolve(library, "cuStreamQuery", query_stream) &&
           resolve(library, "cuThreadExchangeStreamCaptureMode", exchange_capture_mode) &&
           resolve(library, "cuCtxPushCurrent_v2", push_context) &&
           resolve(library, "cuCtxPopCurrent_v2", pop_context) &&
           resolve(library, "cuCtxSynchronize", synchronize) &&
           resolve(library, "cuDeviceGetCount", device_count) &&
           resolve(library, "cuDevicePrimaryCtxGetState", primary_state) &&
           resolve(library, "cuDevicePrimaryCtxRetain", retain_primary) &&
           resolve(library, "cuDevicePrimaryCtxRelease_v2", release_primary) &&
           resolve(library, "cuEventCreate", create_event) && resolve(library, "cuEventRecord", record_event) &&
           resolve(library, "cuEventQuery", query_event) && resolve(library, "cuEventElapsedTime", elapsed_ms);
  }

  // Those whose primary context exists.
  int devices_in_use() const {
    int devices = 0, used = 0;
    device_count(&devices);
    for (CUdevice device = 0; device < devices; device++) {
      unsigned flags;
      int active = 0;
      primary_state(device, &flags, &active);
      used += active != 0;
    }
    return used;
  }

  template <class Body>
  void within(CUcontext context, Body&& body) const {
    if (push_context(context) != CUDA_SUCCESS) return;
    body();
    pop_context(&context);
  }

  // Otherwise a query would spoil a graph capture that is under way on another stream.
  template <class Body>
  auto beside_captures(Body&& body) const {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    exchange_capture_mode(&mode);
    auto result = body();
    exchange_capture_mode(&mode);
    return result;
  }
};

}  // namespace streamscope
