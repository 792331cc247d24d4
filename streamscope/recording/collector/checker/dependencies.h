#pragma once

#include <utility>

#include "shadow.h"

namespace streamscope {

// Lists the first work of a process, with the earlier work that each piece conflicts with, whatever its stream.
// From that `explain` tells what could run side by side.
class Dependencies {
 public:
  void add(const Issued& work, const Piece& piece) {
    if (listed_ == kMostListed || piece.kind == Piece::Kind::Pool) return;
    uint32_t index = listed_++;
    auto recent = [&](const Issued& other) { return other.ticket.number + kDependencyReach >= index; };
    Dependency row{
        index, kNoId, work.name, uint32_t(work.ticket.stream), uint16_t(piece.kind), piece.footprint.anywhere};
    rows_.push_back(row);
    Footprint seen{piece.footprint.extents};
    for (const Shadow::Conflict& conflict : shadow_.conflicts(seen, recent)) {
      row.needed = conflict.earlier->ticket.number;
      rows_.push_back(row);
    }
    shadow_.add(seen, std::make_shared<Issued>(Issued{{0, index}, 0, 0, 0}), std::not_fn(recent));
    if (index % (16 * kDependencyReach) == 0) shadow_.thin(SIZE_MAX, recent);
    if (listed_ == kMostListed) shadow_ = {};
  }
  void forget(Span span) { shadow_.clear(span); }
  std::vector<Dependency> take() { return std::exchange(rows_, {}); }

 private:
  static constexpr uint32_t kMostListed = 20'000;

  Shadow shadow_;
  uint32_t listed_ = 0;
  std::vector<Dependency> rows_;
};

}  // namespace streamscope
