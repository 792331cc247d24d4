// The Sanitizer API calls these before each access to global memory.
#include "marks.h"

using namespace streamscope::marks;

// As in sanitizer_patching.h, which NVRTC cannot include.
constexpr unsigned kReads = 1, kWrites = 2, kPrefetches = 8;

static __device__ __forceinline__ unsigned all_of(unsigned size) { return size ? ~0u >> (32 - size) : 0; }

// Lanes hand their bits to lower lanes with the same word, since atomics on one word take turns.
static __device__ __forceinline__ unsigned gathered(const unsigned* word, unsigned bits) {
  unsigned lane, own = unsigned(reinterpret_cast<Word>(word));
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  for (unsigned distance = 1; distance < 32; distance *= 2) {
    unsigned other = __shfl_xor_sync(kAllLanes, bits, distance);
    if (__shfl_xor_sync(kAllLanes, own, distance) == own) bits = lane & distance ? 0 : bits | other;
  }
  return bits;
}

// Bit n of `bytes` stands for the byte at address + n. An access is aligned, so its bytes share one word of a sheet.
static __device__ __forceinline__ void mark(Word given, Word address, unsigned size, unsigned bytes, unsigned mode) {
  bool whole = bytes == all_of(size) && !(size & (size - 1));
  unsigned grain = whole ? 31 - __clz(size) : 0;
  char* table = reinterpret_cast<char*>(given & ~kSlotsMask);
  Word* keys = reinterpret_cast<Word*>(table + kKeysAt);
  __builtin_assume(__isGlobal(keys));
  unsigned slot_bits = given & kSlotsMask, slots = 1u << slot_bits;
  Word element = address >> grain, grid;
  asm("mov.u64 %0, %%gridid;" : "=l"(grid));
  unsigned index = element & ((1u << kSheetShift) - 1), bits = (whole ? 1 : bytes) << index % 32;
  Word key = element >> kSheetShift | Word{grain} << kGrainAt | Word{mode} << kModeAt | grid << kGridAt;
  unsigned slot = (unsigned(key) + unsigned(key >> 32) * 0x85EBCA6Bu) * 0x9E3779B1u >> (32 - slot_bits);
  // A key that a cache still shows as 0 only costs an exchange, and a bit that it shows as unset a second write.
#pragma unroll 1
  for (unsigned probes = 0;; slot = (slot + 1) & (slots - 1)) {
    Word found = keys[slot];
    if (!found) found = __ldcg(keys + slot);
    if (!found) found = atomicCAS(keys + slot, 0, key);
    if (!found || found == key) break;
    if (++probes == kMostProbes) {
      reinterpret_cast<Counts*>(table)->lost = 1;
      return;
    }
  }
  unsigned* word = reinterpret_cast<unsigned*>(keys + slots) + slot * kSheetWords + index / 32;
  __builtin_assume(__isGlobal(word));
  if (!(~*word & bits)) return;
  if (__activemask() == kAllLanes) bits = gathered(word, bits);
  if (bits) atomicOr(word, bits);
}

extern "C" __device__ __noinline__ int on_access(Word given, Word, Word address, unsigned size, unsigned flags,
                                                 const unsigned* used) {
  unsigned mode = flags & (kReads | kWrites), bytes = all_of(size);
  // A compiler widens a load over fields that it does not use, and which another stream may rightly write.
  // Where those lie at its end, `size` leaves them out already, and the mask is 0.
  if (mode == kReads && used && *used && (*used & bytes) != bytes) mode = kWidenedRead;
  if (given && mode && bytes && !(flags & kPrefetches)) mark(given, address, size, bytes, mode);
  return 0;
}

extern "C" __device__ __noinline__ int on_async_copy(Word given, Word, Word source, unsigned, unsigned size) {
  if (given && source && size) mark(given, source, size, all_of(size), kRead);
  return 0;
}
