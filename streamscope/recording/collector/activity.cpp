#include "activity.h"

#include <cstring>

namespace streamscope {
namespace {

template <class Record>
const Record& as(const CUpti_Activity* record) {
  return *reinterpret_cast<const Record*>(record);
}

template <class Record>
Work work_from(const Record& record, WorkKind kind) {
  return {static_cast<int64_t>(record.start), static_cast<int64_t>(record.end), -1, 0, record.correlationId,
          record.deviceId, record.contextId, record.streamId, {-1, -1, -1}, -1, {-1, -1, -1}, -1, kind, 0, 0, 0};
}

template <class Record>
Work copy_from(const Record& record) {
  Work work = work_from(record, WorkKind::Copy);
  work.bytes = record.bytes;
  work.copy_kind = record.copyKind;
  work.source_kind = record.srcKind;
  work.target_kind = record.dstKind;
  return work;
}

Work memset_from(const CUpti_ActivityMemset4& record) {
  Work work = work_from(record, WorkKind::Memset);
  work.bytes = record.bytes;
  work.target_kind = record.memoryKind;
  return work;
}

}  // namespace

void Activity::read_buffer(uint8_t* buffer, size_t valid_bytes) {
  std::lock_guard lock(mutex_);
  CUpti_Activity* record = nullptr;
  while (valid_bytes && cupti_.next_record(buffer, valid_bytes, &record) == CUPTI_SUCCESS) read(record);
}

void Activity::read(const CUpti_Activity* record) {
  switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return read_kernel(as<CUpti_ActivityKernel9>(record));
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return keep(copy_from(as<CUpti_ActivityMemcpy6>(record)));
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return keep(copy_from(as<CUpti_ActivityMemcpyPtoP4>(record)));
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return keep(memset_from(as<CUpti_ActivityMemset4>(record)));
    case CUPTI_ACTIVITY_KIND_DEVICE:
      return read_device(as<CUpti_ActivityDevice5>(record));
    case CUPTI_ACTIVITY_KIND_CONTEXT: {
      const auto& context = as<CUpti_ActivityContext3>(record);
      return spool_.append(Context{context.contextId, context.deviceId, context.nullStreamId});
    }
    case CUPTI_ACTIVITY_KIND_STREAM: {
      const auto& stream = as<CUpti_ActivityStream>(record);
      return spool_.append(Stream{stream.contextId, stream.streamId, static_cast<uint32_t>(stream.flag)});
    }
    default:
      return;
  }
}

void Activity::keep(const Work& work) {
  if (window_.may_hold(work)) spool_.append(work);
}

void Activity::read_kernel(const CUpti_ActivityKernel9& kernel) {
  mangled_ = kernel.name ? kernel.name : "unnamed kernel";
  auto [entry, fresh] = kernel_names_.try_emplace(mangled_);
  if (fresh) entry->second = spool_.intern(demangled(mangled_.c_str()));
  Work work = work_from(kernel, WorkKind::Kernel);
  work.name = entry->second;
  work.grid[0] = kernel.gridX;
  work.grid[1] = kernel.gridY;
  work.grid[2] = kernel.gridZ;
  work.block[0] = kernel.blockX;
  work.block[1] = kernel.blockY;
  work.block[2] = kernel.blockZ;
  work.registers = kernel.registersPerThread;
  work.shared_bytes = kernel.staticSharedMemory + kernel.dynamicSharedMemory;
  keep(work);
}

void Activity::read_device(const CUpti_ActivityDevice5& device) {
  Device kept{device.globalMemorySize,
              {},
              device.id,
              spool_.intern(device.name ? device.name : ""),
              device.computeCapabilityMajor,
              device.computeCapabilityMinor,
              device.numMultiprocessors,
              device.maxWarpsPerMultiprocessor * device.numThreadsPerWarp,
              device.maxBlocksPerMultiprocessor,
              device.maxRegistersPerMultiprocessor,
              device.maxSharedMemoryPerMultiprocessor,
              device.numMemcpyEngines};
  memcpy(kept.uuid, device.uuid.bytes, sizeof kept.uuid);
  spool_.append(kept);
}

}  // namespace streamscope
