// The table in which kernels mark what they touch. The host and the device code both compile this.
//
// A sheet is a bitmap of neighbouring elements of one size, which one kernel touched in one way. An access
// is aligned to its size, so it sets one bit, and a footprint is exact to the byte.
#pragma once

namespace streamscope::marks {

using Word = unsigned long long;

constexpr unsigned kTileShift = 12, kSheetShift = 17;  // of their bits; a sheet is 32 tiles
constexpr unsigned kTileWords = (1 << kTileShift) / 32, kSheetWords = (1 << kSheetShift) / 32;
constexpr unsigned kMostProbes = 32, kAllLanes = ~0u;
constexpr unsigned kMostRuns = 1 << 18, kMostTiles = 1 << 15, kNoTile = ~0u;
constexpr unsigned kHarvestThreads = 1024, kSlotsInBlock = 128;

// A sheet's key holds, from its lowest bit: the sheet's number, log2 of the element's size, the mode, and the low
// bits of the grid's id, which tell a graph's nodes apart. Modes count from 1, so no key is 0.
constexpr unsigned kGrainAt = 42, kModeAt = 45, kGridAt = 48;
enum Mode : unsigned { kRead = 1, kWrite = 2, kAtomic = 3, kWidenedRead = 4 };

// A patch is handed one word: the table's address, with log2 of its slots in the low bits.
constexpr Word kSlotsMask = 31;

struct Counts {
  unsigned runs, tiles, lost, blocks_done;
};

// The table is its counts, padded; a key for each slot; and a sheet for each slot.
constexpr unsigned kKeysAt = 256;

// Bits `first` to `last` of a sheet. Unless it has a tile or `has_gaps`, all between them are set too.
struct Run {
  Word key;
  unsigned first, last, tile, has_gaps;
};

// In host memory. The harvest sets `number` last.
struct Harvest {
  volatile Word number;
  Counts counts;
  Word padding;
  Run runs[kMostRuns];
  unsigned tiles[kMostTiles][kTileWords];
};

}  // namespace streamscope::marks
