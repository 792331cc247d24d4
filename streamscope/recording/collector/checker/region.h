#pragma once

#include <unistd.h>

#include <cstdint>

namespace streamscope {

struct Span {
  uintptr_t begin = 0, end = 0;

  static uintptr_t page_bytes() { return getpagesize(); }
  static Span of(const void* address, size_t bytes) {
    auto begin = reinterpret_cast<uintptr_t>(address);
    return {begin, begin + bytes};
  }
  bool empty() const { return end <= begin; }
  bool overlaps(Span other) const { return !empty() && !other.empty() && begin < other.end && other.begin < end; }
  Span pages_touched() const { return {begin & -page_bytes(), (end + page_bytes() - 1) & -page_bytes()}; }
  Span pages_inside() const { return {(begin + page_bytes() - 1) & -page_bytes(), end & -page_bytes()}; }
};

// The host bytes of a copy: slices of rows, with gaps between them that are not its own.
struct Region {
  uintptr_t begin = 0;
  size_t width = 0, rows = 1, pitch = 0, slices = 1, slice_pitch = 0;

  size_t bytes() const { return width * rows * slices; }
  Span span() const { return {begin, begin + (slices - 1) * slice_pitch + (rows - 1) * pitch + width}; }

  bool has_gaps() const { return span().end - begin != bytes(); }

  template <class Visit>
  void for_each_row(Visit&& visit) const {
    for (size_t slice = 0; slice < slices; slice++) {
      for (size_t row = 0; row < rows; row++) {
        uintptr_t first = begin + slice * slice_pitch + row * pitch;
        visit(Span{first, first + width});
      }
    }
  }
  bool touches(Span other) const {
    bool found = false;
    if (span().overlaps(other)) for_each_row([&](Span row) { found |= row.overlaps(other); });
    return found;
  }
  bool operator==(const Region& other) const {
    return begin == other.begin && width == other.width && rows == other.rows && pitch == other.pitch &&
           slices == other.slices && slice_pitch == other.slice_pitch;
  }
};

}  // namespace streamscope
