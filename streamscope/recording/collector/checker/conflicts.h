#pragma once

#include <map>
#include <set>
#include <tuple>

#include "shadow.h"

namespace streamscope {

struct Sync {
  uint32_t site;
  TextId api;
  uint32_t tid;
};

// Two conflicting accesses that the device does not order. With no sync in `covers` it is a race; otherwise one of
// them must stay. Those that are alike share a number.
struct Unordered {
  uint32_t number;
  uint64_t count;
  Issued first, second;
  Mode first_mode, second_mode;
  Span span;
  bool certain;
  std::vector<Sync> covers;
};

// Judges each piece of work against all earlier work, by the order that CUDA guarantees.
//
// Work is ordered after other work either by the device, or because the host saw that work end before issuing it.
// No chain of waits can do better than its first link, so the syncs that cover the earlier work are all that matters.
class Conflicts {
 public:
  static constexpr uint64_t kHost = UINT64_MAX;  // the stream of what the host does itself

  // `earlier` is what the device makes the work wait for.
  void add(const IssuedRef& work, const Footprint& footprint, const Finished& earlier);
  // Among the nodes of one graph, where no wait of the host's comes between.
  void add_race(const Shadow::Conflict& conflict, const Issued& second) { report(conflict, second, true, {}); }
  // It is no race for the host to do this early, since `cudaFree` waits, and a timer says that it is not ready.
  void before_free(Span span, const Issued& call);
  void before_timer(const IssuedRef& record, const Issued& call);
  void forget(Span span) { shadow_.clear(span); }
  // Its last work is known to have ended, whichever syncs are removed.
  void forget(uint64_t stream) { streams_forgotten_ += seen_.erase(stream); }

  void after_sync(const Finished& finished, Sync sync);
  void after_wait_that_stays(const Finished& finished, uint32_t tid);
  // A query or a host function may have told the program of this work's end, and it may have paid no heed.
  void after_hint(const Finished& finished);
  // From now on, work may be ordered in a way that cannot be seen.
  void hide_order() { order_is_hidden_ = true; }

  // Those that are new, or whose count has doubled. With `all`, each with its last count.
  std::vector<Unordered> take(bool all = false);

 private:
  struct SeenByThread {
    uint64_t by_waits_that_stay = 0;
    std::map<uint32_t, std::pair<Sync, uint64_t>> by_site;
  };
  struct Seen {
    std::map<uint32_t, SeenByThread> by_thread;
    uint64_t hinted = 0;
  };
  using Likeness = std::tuple<uint32_t, TextId, uint32_t, TextId, Mode, Mode, bool, std::vector<uint32_t>>;

  bool matters(const Issued& work) const { return seen_.count(work.ticket.stream); }
  // Returns whether the host had seen the earlier work end.
  bool judge(const Shadow::Conflict& conflict, const Issued& second, bool may_race);
  void doubt_earlier_syncs(const Shadow::Conflict& conflict, const Issued& second, const Finished& earlier);
  void report(const Shadow::Conflict& conflict, const Issued& second, bool certain, std::vector<Sync> covers);

  Shadow shadow_;
  std::map<uint64_t, Seen> seen_;  // of each stream, how far the host has seen it
  std::set<uint32_t> kept_;        // sites that some conflict needs, with none to stand in
  std::map<Likeness, Unordered> reported_;
  std::vector<Unordered> fresh_;
  size_t streams_forgotten_ = 0;
  bool order_is_hidden_ = false;
};

}  // namespace streamscope
