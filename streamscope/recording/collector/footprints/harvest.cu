// Runs after each launch: turns the sheets into runs in host memory, and leaves the table empty.
#include "marks.h"

using namespace streamscope::marks;

constexpr unsigned kTileBits = 1 << kTileShift;

template <class Combine>
static __device__ unsigned over_warp(unsigned value, Combine combine) {
  for (int distance = 16; distance; distance /= 2) value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  return value;
}

static __device__ void add_run(Counts& counts, Harvest& out, Run run) {
  unsigned index = atomicAdd(&counts.runs, 1);
  if (index < kMostRuns) out.runs[index] = run;
}

// One warp takes one tile. Returns whether it is full: those are joined by the caller.
static __device__ bool harvest_tile(Counts& counts, Harvest& out, Word key, uint4* sheet) {
  unsigned lane = threadIdx.x % 32, first = ~0u, last = 0, set = 0;
  uint4 own = sheet[threadIdx.x];
  unsigned words[] = {own.x, own.y, own.z, own.w};
  for (unsigned i = 0; i < 4; i++) {
    if (!words[i]) continue;
    unsigned base = (threadIdx.x * 4 + i) * 32;
    first = min(first, base + __ffs(words[i]) - 1);
    last = base + 31 - __clz(words[i]);
    set += __popc(words[i]);
  }
  if (set) sheet[threadIdx.x] = uint4{};
  set = over_warp(set, [](unsigned a, unsigned b) { return a + b; });
  if (!set || set == kTileBits) return set;
  first = over_warp(first, [](unsigned a, unsigned b) { return min(a, b); });
  last = over_warp(last, [](unsigned a, unsigned b) { return max(a, b); });
  bool has_gaps = last - first + 1 != set;
  unsigned tile = __shfl_sync(kAllLanes, has_gaps && !lane ? atomicAdd(&counts.tiles, 1) : kNoTile, 0);
  if (tile < kMostTiles) reinterpret_cast<uint4*>(out.tiles[tile])[lane] = own;
  if (!lane) add_run(counts, out, {key, first, last, tile < kMostTiles ? tile : kNoTile, has_gaps});
  return false;
}

extern "C" __global__ void __launch_bounds__(kHarvestThreads) harvest(char* table, Harvest* out, Word number) {
  __shared__ Word own_keys[kSlotsInBlock];
  __shared__ unsigned own_slots[kSlotsInBlock], used;
  __shared__ bool full[32];
  Counts& counts = *reinterpret_cast<Counts*>(table);
  Word* keys = reinterpret_cast<Word*>(table + kKeysAt);
  unsigned* sheets = reinterpret_cast<unsigned*>(keys + gridDim.x * kSlotsInBlock);
  if (!threadIdx.x) used = 0;
  __syncthreads();
  unsigned slot = blockIdx.x * kSlotsInBlock + threadIdx.x;
  if (threadIdx.x < kSlotsInBlock && keys[slot]) {
    unsigned index = atomicAdd(&used, 1);
    own_keys[index] = keys[slot], own_slots[index] = slot, keys[slot] = 0;
  }
  __syncthreads();
  for (unsigned i = 0; i < used; i++) {
    bool is_full =
        harvest_tile(counts, *out, own_keys[i], reinterpret_cast<uint4*>(sheets + Word{own_slots[i]} * kSheetWords));
    if (threadIdx.x % 32 == 0) full[threadIdx.x / 32] = is_full;
    __syncthreads();
    if (unsigned tile = threadIdx.x; tile < 32 && full[tile] && !(tile && full[tile - 1])) {
      unsigned end = tile;
      while (end < 32 && full[end]) end++;
      add_run(counts, *out, {own_keys[i], tile * kTileBits, end * kTileBits - 1, kNoTile, false});
    }
    __syncthreads();
  }
  if (used) __threadfence_system();
  __syncthreads();
  if (threadIdx.x || atomicAdd(&counts.blocks_done, 1) + 1 < gridDim.x) return;
  out->counts = {atomicExch(&counts.runs, 0), atomicExch(&counts.tiles, 0), atomicExch(&counts.lost, 0), 0};
  counts.blocks_done = 0;
  __threadfence_system();
  out->number = number;
}
