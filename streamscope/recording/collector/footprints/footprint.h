#pragma once

#include <memory>
#include <string>
#include <vector>

#include "checker/region.h"
#include "marks.h"

namespace streamscope {

using Mode = marks::Mode;

// Which elements of a stretch of memory were touched, where there are gaps between them.
struct Tile {
  uintptr_t base;
  unsigned grain;  // log2 of an element's size
  unsigned words[marks::kTileWords];

  bool has(uintptr_t address) const {
    uintptr_t bit = (address - base) >> grain;
    return words[bit / 32] >> bit % 32 & 1;
  }
  bool has_any(Span span) const {
    while (!span.empty() && !has(span.begin)) span.begin += uintptr_t{1} << grain;
    return !span.empty();
  }
};

struct Extent {
  Span span;
  Mode mode;
  bool exact = true;                      // or else any part of it may have been touched, or none
  std::shared_ptr<const Tile> tile = {};  // null if it has no gaps
};

struct Footprint {
  std::vector<Extent> extents;
  bool anywhere = false;  // it may also have read or written any other memory
};

// Stands for all __constant__ variables, since a kernel's reads of them cannot be seen.
constexpr Span kConstants{1, 2};

// A kernel, a copy, a memset, or a pool's allocation or free. A call makes one, and a graph's launch one for each node.
struct Piece {
  enum class Kind : uint32_t { Kernel, Copy, Memset, Pool };
  Kind kind;
  std::string name;
  Footprint footprint = {};
  const void* node = nullptr;
  uint16_t grid = 0;
  bool has_tensor_maps = false;
  bool hides_order = false;  // a node that may call the host, or record or wait for something
};

}  // namespace streamscope
