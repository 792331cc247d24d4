#include "watches.h"

#include <sys/mman.h>

#include <map>

#include "faults.h"

namespace streamscope {
namespace {

constexpr size_t kMostWatches = 2048;
constexpr int kMostNeighbourFaults = 256;
constexpr size_t kWidestAccess = 64;
constexpr int kUnguarded = PROT_READ | PROT_WRITE;

bool protect(Span pages, int protection) {
  return mprotect(reinterpret_cast<void*>(pages.begin), pages.end - pages.begin, protection) == 0;
}

// A heap page may also hold a lock, which the kernel must be able to read, and a stack page a frame.
Span pages_to_guard(const HostBuffer& buffer) {
  if (buffer.owns_pages) return buffer.region.span().pages_touched();
  return buffer.is_target && buffer.memory != Memory::Stack ? buffer.region.span().pages_inside() : Span{};
}

int guard_for(const HostBuffer& buffer) { return buffer.is_target ? PROT_NONE : PROT_READ; }

}  // namespace

template <class Ends>
void Watches::end_if(Ends&& ends) {
  std::vector<size_t> ended;
  for (size_t i = 0; i < watches_.size(); i++) {
    if (!ends(watches_[i])) continue;
    unguard(watches_[i]);
    ended.push_back(i);
  }
  for (auto i = ended.rbegin(); i != ended.rend(); ++i) watches_.erase(watches_.begin() + *i);
}

Span Watches::bounds() const {
  Span all{UINTPTR_MAX, 0};
  for (const Watch& watch : watches_) {
    Span pages = watch.region.span().pages_touched();
    all = {std::min(all.begin, pages.begin), std::max(all.end, pages.end)};
  }
  if (closed_.empty()) return all;
  return {std::min(all.begin, closed_.begin()->second.begin), std::max(all.end, closed_.rbegin()->second.end)};
}

void Watches::close_pinned() {
  if (finished_) return;
  for (auto [address, pages] : pinned_) {
    if (!closed_.emplace(address, pages).second) continue;
    guard_changes_++;
    if (!protect(pages, PROT_NONE)) pinned_accessed_ = true;
  }
}

void Watches::open_pinned() {
  for (auto [address, pages] : std::exchange(closed_, {})) {
    guard_changes_++;
    protect(pages, kUnguarded);
    apply_guards(pages);
  }
}

bool Watches::is_closed(Span span) const {
  return std::any_of(closed_.begin(), closed_.end(), [&](const auto& entry) { return entry.second.overlaps(span); });
}

bool Watches::access_pinned(Span span) {
  if (!is_closed(span)) return false;
  open_pinned();
  return pinned_accessed_ = true;
}

void Watches::report(const Watch& watch, Fate fate, Access access) {
  auto stream = static_cast<uint32_t>(watch.ticket.stream);
  Outcome outcome{watch.region.bytes(), 0, watch.site, kNoId, stream, fate, watch.memory};
  auto add = [&](std::vector<Sync> covers) {
    events_.push_back({outcome, std::move(covers), watch.claimant, watch, access == Access::Write});
  };
  if (watch.pending() && !(watch.claimant && fate == Fate::Unknown)) add({});
  // Another thread's sync may have come in time by luck, so it cannot stand in for this thread's.
  std::map<uint32_t, std::vector<Sync>> by_thread;
  for (Sync cover : watch.covers) by_thread[cover.tid].push_back(cover);
  for (auto& [tid, covers] : by_thread) add(std::move(covers));
}

bool Watches::report_if_changed(const Watch& watch) {
  if (!watch.hash) return false;
  std::optional<size_t> now = hash_of(watch.region);
  if (now != watch.hash) report(watch, now ? Fate::SourceChanged : Fate::SourceFreed);
  return now != watch.hash;
}

std::optional<size_t> Watches::hash_of(const Region& region) const {
  Span pages = region.span().pages_touched();
  bool unreadable = protection_of(pages) == PROT_NONE;
  if (unreadable) protect(pages, kUnguarded);
  std::optional<size_t> hash = hash_if_mapped(region);
  if (unreadable) apply_guards(pages);
  return hash;
}

bool Watches::before_copy(const HostBuffer& buffer, const Finished& earlier) {
  bool from_the_host = true;
  end_if([&](Watch& watch) {
    if (!watch.region.span().overlaps(buffer.region.span())) return false;
    if (watch.claimant) return give_up_claim(watch), false;  // the driver makes small copies with the CPU
    if (watch.is_target) {
      if (!watch.pending()) return true;
      if (!watch.owns_pages) unguard(watch);  // the driver stages such copies with the CPU
      from_the_host = false;
      return false;
    }
    if (report_if_changed(watch)) return true;
    if (!buffer.is_target) return false;
    // This copy writes the source, which is safe only if its stream orders it after the other.
    if (!earlier.has(watch.ticket)) {
      report(watch, watch.region.has_gaps() || buffer.region.has_gaps() ? Fate::Unknown : Fate::SourceWritten);
    }
    return true;
  });
  return buffer.is_target || from_the_host;
}

void Watches::add(const HostBuffer& buffer, Ticket ticket, uint32_t site, uint32_t tid) {
  if (finished_) return;
  // Whatever covers a later copy of the same bytes on the same stream covers the earlier one too.
  end_if([&](const Watch& watch) {
    return !watch.claimant && watch.region == buffer.region && watch.is_target == buffer.is_target &&
           watch.ticket.stream == ticket.stream && watch.site == site;
  });
  Watch& watch = push({buffer, ticket, site, tid, {}, pages_to_guard(buffer), {}});
  if (!watch.guarded.empty()) return;
  if (!buffer.is_target) {
    watch.hash = hash_of(buffer.region);
  } else if (!(watch.watchpoint = Watchpoint::over(buffer.region.span()))) {
    report(watch, Fate::Unknown);
  }
}

void Watches::claim(const HostBuffer& buffer, const IssuedRef& work, bool exact) {
  if (finished_) return;
  Span span = buffer.region.span();
  end_if([&](const Watch& watch) {
    Span own = watch.region.span();
    bool ends = watch.claimant && watch.ticket.stream == work->ticket.stream && span.begin <= own.begin &&
                own.end <= span.end && buffer.is_target >= watch.is_target && exact >= watch.exact;
    if (ends && !exact) report(watch, Fate::Unknown);  // the host may touch what only the earlier work did
    return ends;
  });
  Span pages = buffer.owns_pages && guards_claims_ ? span.pages_touched() : Span{};
  push({buffer, work->ticket, work->site, work->tid, {}, pages, {}, 0, {}, work, exact});
}

void Watches::stop_guarding_claims() {
  guards_claims_ = false;
  for (Watch& watch : watches_) {
    if (watch.claimant) give_up_claim(watch);
  }
}

// The syncs that cover it so far, or else the next, may be needed.
void Watches::give_up_claim(Watch& watch) {
  if (!watch.guarded.empty()) report(watch, Fate::Unknown);
  unguard(watch);
}

// It is left unguarded if its pages cannot be guarded.
Watches::Watch& Watches::push(Watch fresh) {
  if (watches_.size() == kMostWatches) {
    end_if([&](const Watch& watch) {
      bool oldest = &watch == &watches_.front();
      overflowed_ |= oldest && watch.pending();
      if (oldest && !report_if_changed(watch)) report(watch, Fate::Unknown);
      return oldest;
    });
  }
  Watch& watch = watches_.emplace_back(std::move(fresh));
  Span pages = std::exchange(watch.guarded, {});
  if (!pages.empty() && protect(pages, guard_for(watch))) {
    watch.guarded = pages;
    guard_changes_++;
    if (!watch.is_target && protection_of(pages) == PROT_NONE) apply_guards(pages);
  }
  return watch;
}

bool Watches::after_sync(const Finished& finished, Sync sync) {
  bool stays = false;
  end_if([&](Watch& watch) {
    auto same_site = [&](Sync cover) { return cover.site == sync.site && cover.tid == sync.tid; };
    if (!finished.has(watch.ticket) || std::any_of(watch.covers.begin(), watch.covers.end(), same_site)) {
      return false;
    }
    if (watch.claimant) {
      bool was_given_up = watch.guarded.empty() && !watch.pending();
      watch.covers.push_back(sync);
      if (watch.guarded.empty() && (!was_given_up || sync.tid != watch.covers[0].tid)) report(watch, Fate::Unknown);
      return watch.guarded.empty() && sync.tid == watch.tid;
    }
    if (report_if_changed(watch)) return true;
    unguard(watch);
    // Nothing shows when a stack buffer's scope ends, so no later sync can be trusted to come before that.
    if (watch.is_target || watch.memory == Memory::Stack) {
      bool own_thread = sync.tid == watch.tid;
      if (own_thread || watch.pending()) {
        stays = true;
        watch.covers = {sync};
        watch.hash.reset();
        report(watch, watch.is_target ? Fate::TargetRead : Fate::Unknown);
      }
      return own_thread;
    }
    watch.covers.push_back(sync);
    if (!watch.hash) watch.hash = hash_of(watch.region);
    return false;
  });
  return stays;
}

void Watches::after_wait(const Finished& finished, bool is_query) {
  end_if([&](Watch& watch) {
    // We wait for each kernel, so a query succeeds even where the program does not wait for it to.
    if (watch.claimant && is_query) return watch.queried |= finished.has(watch.ticket), false;
    bool ends = finished.has(watch.ticket) && (watch.pending() || !is_query);
    if (ends) report_if_changed(watch);
    return ends;
  });
}

// The function may rightly use the buffers, and may tell other threads that they can.
void Watches::hand_to_host_function(const Finished& finished) {
  stop_guarding_claims();
  end_if([&](const Watch& watch) {
    bool ends = !watch.claimant && finished.has(watch.ticket) && watch.pending();
    if (ends && !report_if_changed(watch)) report(watch, Fate::Unknown);
    return ends;
  });
}

void Watches::release(Span span) {
  end_if([&](const Watch& watch) {
    bool ends = watch.region.touches(span);
    if (ends && watch.claimant) return report(watch, Fate::Unknown), true;
    if (ends && !report_if_changed(watch)) report(watch, watch.is_target ? Fate::TargetFreed : Fate::SourceFreed);
    return ends;
  });
}

void Watches::finish() {
  finished_ = true;
  open_pinned();
  end_if([&](const Watch& watch) {
    report_if_changed(watch);
    return true;
  });
}

bool Watches::touch(Span span, Access access) {
  bool found = false;
  end_if([&](Watch& watch) {
    bool conflicts = watch.is_target || access == Access::Write;
    if (!conflicts || (watch.guarded.empty() && !watch.watchpoint) || !watch.region.touches(span)) return false;
    found = true;
    bool certain = watch.exact && !watch.queried;
    report(watch, !certain ? Fate::Unknown : watch.is_target ? Fate::TargetRead : Fate::SourceWritten, access);
    // The host may come back to it after a sync, which would then be needed.
    if (watch.claimant && watch.pending()) return unguard(watch), false;
    return true;
  });
  return access_pinned(span) || found;
}

void Watches::allow_for_wide_access(uintptr_t address) {
  for (Watch& watch : watches_) {
    bool near = address < watch.region.begin && watch.region.begin - address < kWidestAccess;
    if (watch.claimant && near && !watch.guarded.empty()) report(watch, Fate::Unknown);
  }
}

int Watches::protection_of(Span pages) const {
  int protection = is_closed(pages) ? PROT_NONE : kUnguarded;
  for (const Watch& watch : watches_) {
    if (watch.guarded.overlaps(pages)) protection &= guard_for(watch);
  }
  return protection;
}

void Watches::tolerate_neighbour(Span page) {
  access_pinned(page);
  bool too_many = false;
  for (Watch& watch : watches_) {
    if (watch.guarded.overlaps(page)) too_many |= ++watch.neighbour_faults > kMostNeighbourFaults;
  }
  if (too_many) give_up_guards(page);
  protect(page, kUnguarded);
}

void Watches::give_up_guards(Span pages) {
  access_pinned(pages);
  for (Watch& watch : watches_) {
    if (!watch.guarded.overlaps(pages)) continue;
    unguard(watch);
    if (watch.is_target || watch.claimant) {
      report(watch, Fate::Unknown);
    } else {
      watch.hash = hash_of(watch.region);
    }
  }
}

void Watches::unguard(Watch& watch) {
  watch.watchpoint.reset();
  if (watch.guarded.empty()) return;
  Span pages = std::exchange(watch.guarded, {});
  guard_changes_++;
  protect(pages, kUnguarded);
  apply_guards(pages);
}

// Targets come last, since theirs is the stricter guard.
void Watches::apply_guards(Span pages) const {
  for (bool targets : {false, true}) {
    for (const Watch& watch : watches_) {
      if (watch.is_target != targets || !watch.guarded.overlaps(pages)) continue;
      protect({std::max(pages.begin, watch.guarded.begin), std::min(pages.end, watch.guarded.end)}, guard_for(watch));
    }
  }
  for (auto [address, closed] : closed_) {
    if (closed.overlaps(pages))
      protect({std::max(pages.begin, closed.begin), std::min(pages.end, closed.end)}, PROT_NONE);
  }
}

void Watches::lift_all_guards() const {
  for (auto [address, pages] : closed_) protect(pages, kUnguarded);
  for (const Watch& watch : watches_) {
    if (!watch.guarded.empty()) protect(watch.guarded, kUnguarded);
  }
}

}  // namespace streamscope
