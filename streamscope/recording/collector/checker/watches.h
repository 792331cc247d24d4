#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "conflicts.h"
#include "watchpoint.h"

namespace streamscope {

struct HostBuffer {
  Region region;
  Memory memory;
  bool is_target;
  bool owns_pages;  // nothing but other pinned buffers shares them, so they can all be guarded
};

// What became of a buffer. With no sync in `covers` it is a hazard; otherwise one of them must stay.
struct Event {
  Outcome outcome;
  std::vector<Sync> covers;
  IssuedRef claimant = {};  // null for the buffer of a copy
  HostBuffer buffer = {};
  bool host_writes = false;
};

// The host buffers of asynchronous copies, from the copy until the first access that conflicts with it.
//
// Until the host has observed the copy's end, a buffer's pages are guarded where that is safe, and
// otherwise a source is hashed. From then on a source is only hashed, since the program may rightly
// hand it to any system call, and a target is taken to be read at once.
//
// Other work claims the host's memory that its footprint has. A claim stays guarded past syncs, until the host touches
// it or has waited for it in a way that stays. Where footprints are not known, kernels can use any pinned memory, so
// all of it can be closed too, until the first access.
class Watches {
 public:
  enum class Access { Read, Write };

  bool empty() const { return watches_.empty() && closed_.empty(); }
  Span bounds() const;
  // Whatever has happened since the last call. Their `access_site` is for the caller to fill in.
  std::vector<Event> take_events() { return std::exchange(events_, {}); }

  // Comes before any copy, blocking or not. Returns false if the buffer holds no host data to watch.
  bool before_copy(const HostBuffer& buffer, const Finished& earlier);
  void add(const HostBuffer& buffer, Ticket ticket, uint32_t site, uint32_t tid);
  void claim(const HostBuffer& buffer, const IssuedRef& work, bool exact);
  // For good, since a thread that might not survive a guard, or that polls, may use that memory.
  void stop_guarding_claims();
  // Returns whether the sync is the only cover of a buffer, and so will stay.
  bool after_sync(const Finished& finished, Sync sync);
  // For a wait that is no sync, and so will stay. A query proves less: it might fail without the syncs.
  void after_wait(const Finished& finished, bool is_query);
  void hand_to_host_function(const Finished& finished);
  void release(Span span);
  // Ends every watch, and takes no more: other threads may go on copying while the process exits.
  void finish();

  void add_pinned(Span span) { pinned_[span.begin] = span.pages_touched(); }
  void remove_pinned(uintptr_t address) { pinned_.erase(address); }
  void close_pinned();
  void open_pinned();
  bool take_pinned_access() { return std::exchange(pinned_accessed_, false); }
  // Whether a buffer was dropped before any sync had covered it.
  bool overflowed() const { return overflowed_; }

  // Reports guarded buffers that the access conflicts with, and stops watching them.
  bool touch(Span span, Access access);
  // A fault tells only the first byte of an access, which may reach further.
  void allow_for_wide_access(uintptr_t address);
  int protection_of(Span pages) const;
  // Counts a neighbour's access to a guarded page, and gives up the guards that it costs too much to keep.
  void tolerate_neighbour(Span page);
  void give_up_guards(Span pages);
  void apply_guards(Span pages) const;
  void lift_all_guards() const;
  uint64_t guard_changes() const { return guard_changes_; }

 private:
  struct Watch : HostBuffer {
    Ticket ticket;
    uint32_t site, tid;
    std::vector<Sync> covers;
    Span guarded;
    std::optional<size_t> hash;
    int neighbour_faults = 0;
    std::shared_ptr<Watchpoint> watchpoint = {};
    IssuedRef claimant = {};
    bool exact = true, queried = false;

    bool pending() const { return covers.empty(); }
  };

  template <class Ends>
  void end_if(Ends&& ends);
  Watch& push(Watch watch);
  void report(const Watch& watch, Fate fate, Access access = Access::Read);
  void give_up_claim(Watch& watch);
  bool report_if_changed(const Watch& watch);
  std::optional<size_t> hash_of(const Region& region) const;
  void unguard(Watch& watch);
  bool is_closed(Span span) const;
  bool access_pinned(Span span);

  std::vector<Watch> watches_;
  std::vector<Event> events_;
  uint64_t guard_changes_ = 0;
  std::map<uintptr_t, Span> pinned_, closed_;
  bool guards_claims_ = true, finished_ = false, pinned_accessed_ = false, overflowed_ = false;
};

}  // namespace streamscope
