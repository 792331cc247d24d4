#include "activity.h"

#include <cstring>
#include <utility>

#include "newer_records.h"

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

Work decompression_from(const CUpti_ActivityMemDecompress& record) {
  Work work = work_from(record, WorkKind::Decompress);
  work.bytes = record.sourceBytes;
  return work;
}

}  // namespace

void Activity::announce_graph_launch(uint32_t correlation) {
  if (!verifies_graph_launches_) return;
  std::lock_guard lock(mutex_);
  graph_launches_.insert(correlation);
}

void Activity::read_buffer(uint8_t* buffer, size_t valid_bytes) {
  std::lock_guard lock(mutex_);
  CUpti_Activity* record = nullptr;
  while (valid_bytes && cupti_.next_record(buffer, valid_bytes, &record) == CUPTI_SUCCESS) read(record);
}

void Activity::read(const CUpti_Activity* record) {
  switch (static_cast<uint32_t>(record->kind)) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return read_kernel(as<CUpti_ActivityKernel9>(record));
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return keep(copy_from(as<CUpti_ActivityMemcpy6>(record)), as<CUpti_ActivityMemcpy6>(record).graphId);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return keep(copy_from(as<CUpti_ActivityMemcpyPtoP4>(record)), as<CUpti_ActivityMemcpyPtoP4>(record).graphId);
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return keep(memset_from(as<CUpti_ActivityMemset4>(record)), as<CUpti_ActivityMemset4>(record).graphId);
    case CUPTI_ACTIVITY_KIND_MEM_DECOMPRESS:
      return keep(decompression_from(as<CUpti_ActivityMemDecompress>(record)));
    case HostLaunchRecord::kKind:
      return keep(work_from(as<HostLaunchRecord>(record), WorkKind::HostFunction));
    case GraphHostNodeRecord::kKind: {
      const auto& node = as<GraphHostNodeRecord>(record);
      return keep(work_from(node, WorkKind::HostFunction), node.graphId);
    }
    case CUPTI_ACTIVITY_KIND_DEVICE:
      return read_device(as<CUpti_ActivityDevice5>(record));
    case CUPTI_ACTIVITY_KIND_CONTEXT: {
      const auto& context = as<CUpti_ActivityContext3>(record);
      return read_context(context.contextId, context.deviceId, context.nullStreamId,
                          context.isGreenContext ? context.numMultiprocessors : 0);
    }
    case GreenContextRecord::kKind: {
      const auto& context = as<GreenContextRecord>(record);
      return read_context(context.contextId, context.deviceId, kNoId, context.numMultiprocessors);
    }
    case CUPTI_ACTIVITY_KIND_STREAM: {
      const auto& stream = as<CUpti_ActivityStream>(record);
      bool is_new = streams_.insert(uint64_t{stream.contextId} << 32 | stream.streamId).second;
      if (is_new) spool_.append(Stream{stream.contextId, stream.streamId, static_cast<uint32_t>(stream.flag)});
      return;
    }
    default:
      return;
  }
}

void Activity::read_context(uint32_t context, uint32_t device, uint32_t legacy_stream, uint32_t green_sms) {
  spool_.append(Context{context, device, legacy_stream});
  if (green_sms) spool_.note(NoteKind::GreenContext, int64_t{context} << 32 | green_sms);
}

void Activity::keep(Work work, uint32_t graph) {
  work.correlation = cupti_.id_of(work.correlation);
  if (graph && verifies_graph_launches_ && !graph_launches_.count(work.correlation)) {
    work.correlation = kNoId;
    if (!std::exchange(unannounced_noted_, true)) {
      spool_.note(NoteKind::Warning, 0,
                  "the work of some graphs has no launch: CUPTI before 13.1.1 mislabels it after a process's "
                  "first recording; restart the process, or upgrade CUPTI");
    }
  }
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
  keep(work, kernel.graphId);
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
