#include "driver_functions.h"

namespace streamscope {
namespace {

constexpr int kNo = DriverFunction::kNoSlot;

template <int Source, int Target, int Bytes>
CopyEnds linear(const CUpti_CallbackData& data) {
  auto side = [&](int index) {
    return index == kNo ? Region{} : Region{slot<uintptr_t>(data, index), slot<size_t>(data, Bytes)};
  };
  return {side(Source), side(Target)};
}

uintptr_t address(CUmemorytype type, const void* host, CUdeviceptr unified) {
  if (type == CU_MEMORYTYPE_HOST) return reinterpret_cast<uintptr_t>(host);
  return type == CU_MEMORYTYPE_UNIFIED ? unified : 0;
}

template <class Copy>
CopyEnds rows_of(const Copy& copy) {
  auto side = [&](uintptr_t base, size_t x, size_t y, size_t pitch) {
    return base ? Region{base + y * pitch + x, copy.WidthInBytes, copy.Height, pitch} : Region{};
  };
  return {side(address(copy.srcMemoryType, copy.srcHost, copy.srcDevice), copy.srcXInBytes, copy.srcY, copy.srcPitch),
          side(address(copy.dstMemoryType, copy.dstHost, copy.dstDevice), copy.dstXInBytes, copy.dstY, copy.dstPitch)};
}

CopyEnds planar(const CUpti_CallbackData& data) {
  const auto* copy = slot<const CUDA_MEMCPY2D*>(data, 0);
  return copy ? rows_of(*copy) : CopyEnds{};
}

CopyEnds volume(const CUpti_CallbackData& data) {
  const auto* copy = slot<const CUDA_MEMCPY3D*>(data, 0);
  if (!copy) return {};
  CopyEnds ends = rows_of(*copy);
  auto stack = [&](Region& region, size_t z, size_t height) {
    region.slices = copy->Depth;
    region.slice_pitch = region.pitch * height;
    region.begin += z * region.slice_pitch;
  };
  stack(ends.source, copy->srcZ, copy->srcHeight);
  stack(ends.target, copy->dstZ, copy->dstHeight);
  return ends;
}

constexpr DriverFunction kFunctions[] = {
    {" MemcpyAsync ", Meaning::Copy, 3, kNo, linear<1, 0, 2>},
    {" MemcpyHtoDAsync ", Meaning::Copy, 3, kNo, linear<1, kNo, 2>},
    {" MemcpyDtoHAsync ", Meaning::Copy, 3, kNo, linear<kNo, 0, 2>},
    {" MemcpyHtoAAsync ", Meaning::Copy, 4, kNo, linear<2, kNo, 3>},
    {" MemcpyAtoHAsync ", Meaning::Copy, 4, kNo, linear<kNo, 0, 3>},
    {" Memcpy2DAsync ", Meaning::Copy, 1, kNo, planar},
    {" Memcpy3DAsync ", Meaning::Copy, 1, kNo, volume},
    {" Memcpy ", Meaning::BlockingCopy, kNo, kNo, linear<1, 0, 2>},
    {" MemcpyHtoD ", Meaning::BlockingCopy, kNo, kNo, linear<1, kNo, 2>},
    {" MemcpyDtoH ", Meaning::BlockingCopy, kNo, kNo, linear<kNo, 0, 2>},
    {" MemcpyHtoA ", Meaning::BlockingCopy, kNo, kNo, linear<2, kNo, 3>},
    {" MemcpyAtoH ", Meaning::BlockingCopy, kNo, kNo, linear<kNo, 0, 3>},
    {" Memcpy2D Memcpy2DUnaligned ", Meaning::BlockingCopy, kNo, kNo, planar},
    {" Memcpy3D ", Meaning::BlockingCopy, kNo, kNo, volume},
    {" MemcpyBatchAsync Memcpy3DBatchAsync MemcpyWithAttributesAsync Memcpy3DWithAttributesAsync ",
     Meaning::UnreadCopy},
    // Other work matters only in that it passes on the legacy stream's barriers.
    {" LaunchKernel LaunchCooperativeKernel ", Meaning::Work, 5},
    {" LaunchKernelEx ", Meaning::Work, DriverFunction::kInLaunchConfig},
    {" GraphLaunch ", Meaning::Work, 1},
    {" MemcpyDtoDAsync MemsetD8Async MemsetD16Async MemsetD32Async ", Meaning::Work, 3},
    {" MemcpyPeerAsync MemsetD2D8Async MemsetD2D16Async MemsetD2D32Async ", Meaning::Work, 5},
    {" MemcpyDtoD MemsetD8 MemsetD16 MemsetD32 MemsetD2D8 MemsetD2D16 MemsetD2D32 ", Meaning::Work},
    {" LaunchHostFunc StreamAddCallback ", Meaning::HostFunction, 0},
    {" EventRecord EventRecordWithFlags ", Meaning::Record, 1, 0},
    {" StreamWaitEvent ", Meaning::StreamWait, 0, 1},
    {" EventDestroy ", Meaning::DestroyEvent, kNo, 0},
    {" StreamSynchronize ", Meaning::StreamSync, 0},
    {" StreamQuery ", Meaning::StreamQuery, 0},
    {" EventSynchronize ", Meaning::EventSync, kNo, 0},
    {" EventQuery ", Meaning::EventQuery, kNo, 0},
    {" CtxSynchronize ", Meaning::ContextSync},
    {" CtxDestroy DevicePrimaryCtxReset ", Meaning::EndContext},
    {" MemAllocHost MemHostAlloc ", Meaning::AllocateHost},
    {" MemFreeHost ", Meaning::FreeHost},
    {" MemHostRegister ", Meaning::RegisterHost},
};

}  // namespace

CUstream DriverFunction::stream(const CUpti_CallbackData& data) const {
  if (stream_slot != kInLaunchConfig) return stream_slot == kNoSlot ? nullptr : slot<CUstream>(data, stream_slot);
  const auto* config = slot<const CUlaunchConfig*>(data, 0);
  return config ? config->hStream : nullptr;
}

const DriverFunction* driver_function(const std::string& name) {
  for (const DriverFunction& function : kFunctions) {
    if (listed(function.names, name)) return &function;
  }
  return nullptr;
}

}  // namespace streamscope
