#include "checker.h"

#include <pthread.h>

#include "faults.h"

namespace streamscope {

__thread bool in_checker;
__thread int driver_depth;

void Checker::start(Session& session) {
  catch_faults();
  started_ = new Checker(session);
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
    if (Checker* checker = active()) checker->update([](Ordering&, Watches& watches) { watches.finish(); });
    exiting_ = true;
  });
}

std::vector<Event> Checker::settle() {
  if (watches_.empty()) ordering_.clear();
  Span bounds = watches_.bounds();
  lowest_ = bounds.begin;
  highest_ = bounds.end;
  return watches_.take_events();
}

void Checker::write(std::vector<Event>& events, bool at_access) {
  for (auto& [outcome, covers] : events) {
    outcome.number = ++outcomes_;
    // A hash tells that a source has changed, but not where.
    bool seen_here = at_access && outcome.fate != Fate::SourceChanged && outcome.fate != Fate::Unknown;
    if (seen_here) outcome.access_site = session.sites.site_of_caller();
    for (Sync sync : covers) session.spool.append(Cover{outcome.number, sync.site, sync.api});
    session.spool.append(outcome);
  }
}

}  // namespace streamscope
