#include "mark_table.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <tuple>
#include <unordered_map>

#include "support.h"

namespace streamscope {
namespace {

#include "device_code.h"

using namespace marks;

constexpr unsigned kFewestSlotBits = 10, kMostSlotBits = 15;
constexpr size_t kShareOfMemory = 128;  // at most; floats that fill a quarter of the GPU then fit
constexpr size_t kSlotBytes = sizeof(Word) + kSheetWords * sizeof(unsigned);
constexpr int64_t kSpinNs = 50'000'000;

decltype(cuDeviceGetAttribute)* device_attribute;
decltype(cuDeviceTotalMem)* total_memory;
decltype(cuModuleLoadData)* load_module;
decltype(cuModuleGetFunction)* get_function;
decltype(cuMemAlloc)* allocate;
decltype(cuMemHostAlloc)* allocate_pinned;
decltype(cuMemsetD8Async)* set_memory;
decltype(cuStreamCreate)* create_stream;
decltype(cuStreamSynchronize)* wait_for;
decltype(cuStreamQuery)* query;
decltype(cuLaunchKernel)* launch;
decltype(cuThreadExchangeStreamCaptureMode)* exchange_capture_mode;

// Our calls must not spoil another thread's capture.
struct BesideCaptures {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  BesideCaptures() { exchange_capture_mode(&mode); }
  ~BesideCaptures() { exchange_capture_mode(&mode); }
};

unsigned field(Word key, unsigned at, unsigned next) { return key >> at & ((1u << (next - at)) - 1); }

}  // namespace

bool MarkTable::load(void* driver) {
  return resolve(driver, "cuDeviceGetAttribute", device_attribute) &&
         resolve(driver, "cuDeviceTotalMem_v2", total_memory) && resolve(driver, "cuModuleLoadData", load_module) &&
         resolve(driver, "cuModuleGetFunction", get_function) && resolve(driver, "cuMemAlloc_v2", allocate) &&
         resolve(driver, "cuMemHostAlloc", allocate_pinned) && resolve(driver, "cuMemsetD8Async", set_memory) &&
         resolve(driver, "cuStreamCreate", create_stream) && resolve(driver, "cuStreamSynchronize", wait_for) &&
         resolve(driver, "cuStreamQuery", query) && resolve(driver, "cuLaunchKernel", launch) &&
         resolve(driver, "cuThreadExchangeStreamCaptureMode", exchange_capture_mode);
}

// Machine code also runs on later GPUs of the same major version.
const DeviceCode* MarkTable::code_for(CUdevice device) {
  int major = 0, minor = 0;
  device_attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  device_attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  const DeviceCode* best = nullptr;
  for (const DeviceCode& code : kDeviceCode) {
    if (code.architecture / 10 == major && code.architecture % 10 <= minor) best = &code;
  }
  return best;
}

bool MarkTable::make(const DeviceCode& code, CUdevice device) {
  BesideCaptures beside;
  size_t total = 0;
  total_memory(&total, device);
  for (slot_bits_ = kMostSlotBits; slot_bits_ > kFewestSlotBits && kSlotBytes << slot_bits_ > total / kShareOfMemory;)
    slot_bits_--;
  size_t bytes = kKeysAt + (kSlotBytes << slot_bits_);
  CUmodule module;
  CUstream own;
  bool failed = load_module(&module, code.harvest) || get_function(&kernel_, module, "harvest") ||
                allocate_pinned(reinterpret_cast<void**>(&harvest_), sizeof *harvest_, CU_MEMHOSTALLOC_DEVICEMAP) ||
                allocate(&table_, bytes) || create_stream(&own, CU_STREAM_NON_BLOCKING) ||
                set_memory(table_, 0, bytes, own) || wait_for(own);
  if (!failed) harvest_->number = 0;
  return !failed;
}

MarkTable::Result MarkTable::harvest(CUstream stream, int64_t patience_ns, std::vector<Piece>& pieces) {
  BesideCaptures beside;
  Word number = ++launches_;
  void* arguments[] = {&table_, &harvest_, &number};
  unsigned blocks = (1u << slot_bits_) / kSlotsInBlock;
  if (launch(kernel_, blocks, 1, 1, kHarvestThreads, 1, 1, 0, stream, arguments, nullptr)) return Result::Failed;
  for (int64_t start = now_ns(); harvest_->number != number;) {
    int64_t waited = now_ns() - start;
    if (waited < kSpinNs) continue;
    if (waited > patience_ns) return Result::TimedOut;
    if (CUresult state = query(stream); state != CUDA_SUCCESS && state != CUDA_ERROR_NOT_READY) return Result::Failed;
    usleep(50);
  }
  std::atomic_thread_fence(std::memory_order_acquire);
  return read_runs(pieces) && !harvest_->counts.lost && harvest_->counts.runs <= kMostRuns ? Result::Whole
                                                                                           : Result::Partial;
}

bool MarkTable::read_runs(std::vector<Piece>& pieces) const {
  std::unordered_map<uint16_t, Piece*> kernels;
  for (Piece& piece : pieces) {
    if (piece.kind == Piece::Kind::Kernel && !kernels.emplace(piece.grid, &piece).second) return false;
  }
  std::vector<Run> runs(harvest_->runs, harvest_->runs + std::min(harvest_->counts.runs, kMostRuns));
  std::sort(runs.begin(), runs.end(),
            [](const Run& a, const Run& b) { return std::tie(a.key, a.first) < std::tie(b.key, b.first); });
  for (const Run& run : runs) {
    unsigned grain = field(run.key, kGrainAt, kModeAt);
    auto kernel = kernels.size() == 1 ? kernels.begin() : kernels.find(run.key >> kGridAt);
    if (kernel == kernels.end()) return false;
    Word sheet = (run.key & ((Word{1} << kGrainAt) - 1)) << kSheetShift;
    Extent extent{{(sheet + run.first) << grain, (sheet + run.last + 1) << grain},
                  Mode(field(run.key, kModeAt, kGridAt))};
    if (run.tile != kNoTile) {
      auto tile = std::make_shared<Tile>(Tile{(sheet + (run.first >> kTileShift << kTileShift)) << grain, grain, {}});
      memcpy(tile->words, harvest_->tiles[run.tile], sizeof tile->words);
      extent.tile = tile;
    }
    extent.exact = extent.tile || !run.has_gaps;
    if (extent.mode == kWidenedRead) extent.mode = kRead, extent.exact = false;
    std::vector<Extent>& extents = kernel->second->footprint.extents;
    Extent* last = extents.empty() ? nullptr : &extents.back();
    bool joins =
        last && last->span.end == extent.span.begin && last->mode == extent.mode && last->exact == extent.exact;
    if (joins && !last->tile && !extent.tile) {
      last->span.end = extent.span.end;
    } else {
      extents.push_back(std::move(extent));
    }
  }
  return true;
}

}  // namespace streamscope
