// Feeds the checker's judge with the steps of tests/random_programs.py, a line each, and prints what it finds
// as "FIRST SECOND CERTAIN COVER...". At a step "end" it begins anew.
#include <iostream>
#include <string>

#include "checker/conflicts.h"

using namespace streamscope;

// As the device reports it: in tiles, where it has gaps.
void add_words(Footprint& footprint, Mode mode) {
  uintptr_t first, end, step;
  std::cin >> first >> end >> step;
  if (step == 1) return first < end ? footprint.extents.push_back({{first * 4, end * 4}, mode}) : void();
  std::shared_ptr<Tile> tile;
  for (uintptr_t word = first; word < end; word += step) {
    uintptr_t base = word >> marks::kTileShift << marks::kTileShift;
    if (!tile || tile->base != base * 4) {
      tile = std::make_shared<Tile>(Tile{base * 4, 2, {}});
      footprint.extents.push_back({{word * 4, 0}, mode, true, tile});
    }
    tile->words[(word - base) / 32] |= 1u << word % 32;
    footprint.extents.back().span.end = word * 4 + 4;
  }
}

int main() {
  Ordering ordering;
  Conflicts conflicts;
  std::string kind;
  for (uint32_t line, id, event_number; std::cin >> kind >> line >> id >> event_number;) {
    using Kind = StreamRef::Kind;
    StreamRef stream{0, id, id == 0 ? Kind::Legacy : id <= 2 ? Kind::Blocking : Kind::NonBlocking};
    const void* event = reinterpret_cast<void*>(uintptr_t{event_number});
    Footprint footprint;
    add_words(footprint, marks::kRead);
    add_words(footprint, kind == "count" ? marks::kAtomic : marks::kWrite);
    footprint.anywhere = kind == "unseen";
    Sync sync{line, 0, 0};
    if (kind == "stream_sync") conflicts.after_sync(ordering.of_stream(stream), sync);
    if (kind == "event_sync") conflicts.after_sync(ordering.of_event(event), sync);
    if (kind == "device_sync") conflicts.after_sync(ordering.of_context(0), sync);
    if (kind == "record") ordering.record(event, stream);
    if (kind == "wait") ordering.wait(stream, event);
    if (!footprint.extents.empty()) {
      auto work = std::make_shared<Issued>(Issued{ordering.issue(stream), line, 0, 0});
      conflicts.add(work, footprint, ordering.enqueue(stream));
    }
    for (const Unordered& found : conflicts.take()) {
      std::cout << found.first.site << ' ' << found.second.site << ' ' << found.certain;
      for (Sync cover : found.covers) std::cout << ' ' << cover.site;
      std::cout << '\n';
    }
    if (kind == "end") ordering = {}, conflicts = {};
  }
}
