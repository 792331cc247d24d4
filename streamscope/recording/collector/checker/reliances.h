#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ordering.h"
#include "watches.h"

namespace streamscope {

// The program did something that may need earlier work to have ended, so one of `covers` must stay.
struct Need {
  std::vector<Sync> covers;
  std::string cause;
  bool happened_here;  // the caller's stack shows where
};

// The work whose end the host knows of only through syncs that might be removed.
//
// Whatever covers a stream's latest such work covers its earlier work too, so the latest is all that is
// kept. Each thread has its own, since another thread's sync may have come in time by luck.
class Reliances {
 public:
  bool any_open() const { return !open_.empty(); }
  std::vector<Need> take_needs() { return std::exchange(needs_, {}); }

  void after_sync(const Finished& finished, Sync sync);
  void after_wait_that_stays(const Finished& finished, uint32_t tid);
  void will_stay(Sync sync) { reported_.insert({sync.site}); }

  // The host does something that may depend on any work.
  void rely_on_all(const std::string& cause, bool happened_here = true);
  // Work is issued, and the device itself orders it only after `earlier`.
  void before_work(const Finished& earlier);
  void before_query(const Finished& asked);
  void add_host_function(Ticket ticket);
  // From now on the program can depend on work in a way that cannot be seen.
  void lose_sight(const std::string& cause);
  // The same, for as long as the memory lives.
  void add_unguarded(uintptr_t address, const char* cause);
  void remove_unguarded(uintptr_t address) { unguarded_.erase(address); }
  // Whether all work so far has told which of the host's memory it uses. The rest is then of no concern.
  bool knows_footprints = false;

  // A record depends on no work until its time is read.
  void record(const void* event, const Finished& earlier);
  void read_time(const void* event);
  void forget(const void* event) { timed_.erase(event); }
  // False, and nothing is forgotten, unless the stream's last work is known to have ended.
  bool forget(Ticket last);

 private:
  using Key = std::pair<uint64_t, uint32_t>;  // stream and thread
  using Covers = std::vector<Sync>;

  template <class Relied>
  void rely_if(const std::string& cause, bool happened_here, Relied&& relied);
  void report(const Covers& covers, const std::string& cause, bool happened_here);
  const char* why_blind(const Finished& finished, uint32_t tid);

  std::map<Key, uint64_t> observed_;
  std::map<Key, Covers> open_;
  std::map<uint64_t, std::set<uint64_t>> host_functions_;
  Finished ended_;  // as any thread has observed
  std::map<const void*, std::vector<Covers>> timed_;
  std::map<uintptr_t, const char*> unguarded_;
  std::string blindness_;
  std::set<std::set<uint32_t>> reported_;
  std::vector<Need> needs_;
};

}  // namespace streamscope
