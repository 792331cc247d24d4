#include "checker.h"

#include <pthread.h>

#include "clock_reads.h"
#include "engines.h"
#include "faults.h"
#include "loaded_code.h"

namespace streamscope {

__thread bool in_checker, updating;
__thread int driver_depth, runtime_depth;

void Checker::start(Session& session, Footprints* footprints) {
  catch_faults();
  prepare_for_clock_reads();
  started_ = new Checker(session, footprints);
  // A child inherits the guards, but not the copies.
  static thread_local Checker* forking;
  pthread_atfork(
      [] {
        if ((forking = started())) in_checker = true, forking->mutex_.lock();
      },
      [] {
        if (forking) forking->mutex_.unlock(), in_checker = false;
      },
      [] {
        if (forking) forking->watches_.lift_all_guards();
        started_ = nullptr;
      });
  atexit([] {
    if (Checker* checker = active()) {
      guarded([&] { checker->count_unseen_uses(); });
      checker->update_all([&](Ordering&, Watches& watches, Reliances& reliances) {
        checker->exiting_soon_ = true;
        reliances.lose_sight("it is the last wait for its work before the process ends");
        watches.finish();
      });
    }
    exiting_ = true;
  });
}

void Checker::count_unseen_uses() {
  if (const char* engine = unseen_engine()) {
    update_all([&](Ordering&, Watches&, Reliances& reliances) {
      reliances.lose_sight(std::string("the process uses ") + engine + ", whose work cannot be seen");
      hide_order();
    });
  }
  take_clock_reads([&] {
    update_all([](Ordering&, Watches&, Reliances& reliances) {
      reliances.rely_on_all("the host reads a clock before the next wait that stays, perhaps to time the work", false);
    });
  });
  look_at_loaded_code([&](const SilentUses& uses) {
    update_all([&](Ordering&, Watches&, Reliances& reliances) {
      if (!uses.has_managed_variables.empty()) {
        reliances.lose_sight(uses.has_managed_variables +
                             " has __managed__ variables, whose use by the host cannot be seen, or its file is gone");
      }
      if (!uses.reads_cycles.empty()) {
        reliances.rely_on_all(
            uses.reads_cycles + " may read the processor's cycle counter before the next wait that stays", false);
      }
    });
  });
}

std::vector<Event> Checker::settle() {
  if (watches_.take_pinned_access()) reliances_.rely_on_all("the host touches pinned memory that kernels can use");
  if (watches_.overflowed()) reliances_.lose_sight("too many copies were in flight to follow them all");
  any_open_ = reliances_.any_open();
  if (!any_open_) watches_.open_pinned();
  Span bounds = watches_.bounds();
  lowest_ = bounds.begin;
  highest_ = bounds.end;
  return watches_.take_events();
}

void Checker::write(std::vector<Event>& events, bool at_access) {
  for (auto& [outcome, covers, claimant, buffer, host_writes] : events) {
    outcome.number = ++outcomes_;
    // A hash tells that a source has changed, but not where.
    bool seen_here = at_access && outcome.fate != Fate::SourceChanged && outcome.fate != Fate::Unknown;
    if (seen_here) outcome.access_site = session.sites.site_of_caller();
    if (claimant) {
      Issued host{{Conflicts::kHost, 0}, outcome.access_site, 0, 0};
      Mode first = buffer.is_target ? marks::kWrite : marks::kRead, second = host_writes ? marks::kWrite : marks::kRead;
      bool certain = outcome.fate != Fate::Unknown;
      write({outcome.number, 1, *claimant, host, first, second, buffer.region.span(), certain, covers}, buffer.memory);
      continue;
    }
    for (Sync sync : covers) session.spool.append(Cover{outcome.number, sync.site, sync.api});
    session.spool.append(outcome);
  }
}

void Checker::write(const Unordered& found, std::optional<Memory> memory) {
  Span span = found.span;
  Conflict conflict{found.count,
                    span.end - span.begin,
                    0,
                    0,
                    found.number,
                    kNoId,
                    found.first.site,
                    found.second.site,
                    uint32_t(found.first.ticket.stream),
                    uint32_t(found.second.ticket.stream),
                    found.first.name,
                    found.second.name,
                    memory.value_or(span.empty() && found.certain ? Memory::Event : Memory::Device),
                    uint8_t(found.first_mode),
                    uint8_t(found.second_mode),
                    found.certain,
                    0};
  if (std::optional<Allocation> allocation = footprints->allocations.at(span.begin)) {
    conflict.offset = span.begin - allocation->span.begin;
    conflict.allocation_bytes = allocation->span.end - allocation->span.begin;
    conflict.allocation_site = allocation->site;
    conflict.memory = allocation->memory;
  }
  if (found.count == 1) {
    for (Sync sync : found.covers) session.spool.append(Cover{found.number, sync.site, sync.api});
  }
  session.spool.append(conflict);
}

void Checker::write(const std::vector<Need>& needs) {
  for (const Need& need : needs) {
    Reliance reliance{++outcomes_, need.happened_here ? session.sites.site_of_caller() : kNoId,
                      session.spool.intern(need.cause)};
    for (Sync sync : need.covers) session.spool.append(Cover{reliance.number, sync.site, sync.api});
    session.spool.append(reliance);
  }
}

}  // namespace streamscope
