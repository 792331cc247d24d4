#pragma once

#include <atomic>
#include <mutex>

#include "dependencies.h"
#include "footprints/footprints.h"
#include "reliances.h"
#include "session.h"
#include "watches.h"

namespace streamscope {

// Set while a thread runs our code, whose own frees and reads must pass the interposers unseen.
extern __attribute__((tls_model("initial-exec"))) __thread bool in_checker;
// Set while it also holds the checker's lock, or writes what that brought to light.
extern __attribute__((tls_model("initial-exec"))) __thread bool updating;
// Set while a thread is inside a driver call, whose accesses are not the program's.
extern __attribute__((tls_model("initial-exec"))) __thread int driver_depth;
// The same for the runtime, which may be linked into the program and read clocks from there.
extern __attribute__((tls_model("initial-exec"))) __thread int runtime_depth;

// The state of `check` in one process, behind one lock. It is never freed.
class Checker {
 public:
  // Null before CUDA starts, after exit has begun, and in a forked child.
  static Checker* active() { return exiting_ ? nullptr : started(); }
  // This one outlasts the exit: a thread may have hit a guard just before they were lifted.
  static Checker* started() { return started_; }
  // `footprints` is null where work is judged by its order alone.
  static void start(Session& session, Footprints* footprints);

  bool watches_anything() const { return !Span{lowest_, highest_}.empty(); }
  bool minds_clocks() const { return any_open_; }
  bool may_watch(Span span) const { return Span{lowest_, highest_}.overlaps(span); }

  // Runs body(ordering, watches), then writes what that brought to light. With `at_access`, the
  // caller is the code that touched the buffers.
  template <class Body>
  void update(Body&& body, bool at_access = false) {
    struct Inside {
      bool before = std::exchange(in_checker, true), was_updating = std::exchange(updating, true);
      int error = errno;
      ~Inside() { in_checker = before, updating = was_updating, errno = error; }
    } inside;
    guarded([&] {
      std::unique_lock lock(mutex_);
      body(ordering_, watches_);
      std::vector<Event> events = settle();
      std::vector<Need> needs = reliances_.take_needs();
      std::vector<Unordered> unordered = conflicts_.take(std::exchange(exiting_soon_, false));
      std::vector<Dependency> dependencies = dependencies_.take();
      lock.unlock();
      write(events, at_access);
      write(needs);
      for (const Unordered& one : unordered) write(one);
      for (const Dependency& row : dependencies) session.spool.append(row);
    });
  }

  // Runs body(ordering, watches, reliances) in the same way.
  template <class Body>
  void update_all(Body&& body, bool at_access = false) {
    update([&](Ordering& ordering, Watches& watches) { body(ordering, watches, reliances_); }, at_access);
  }

  // Clock reads, other engines' work and the like. Must come before each wait is counted, since they belong to the
  // syncs before it.
  void count_unseen_uses();

  // Only for a body that `update` runs.
  Conflicts& conflicts() { return conflicts_; }
  Dependencies& dependencies() { return dependencies_; }
  Watches& watches() { return watches_; }
  // No race can be proven once work, or the host, may be ordered in a way that cannot be seen.
  void hide_order() { conflicts_.hide_order(), watches_.stop_guarding_claims(); }

  Session& session;
  Footprints* const footprints;

 private:
  Checker(Session& given, Footprints* own) : session(given), footprints(own) { reliances_.knows_footprints = own; }
  std::vector<Event> settle();
  void write(std::vector<Event>& events, bool at_access);
  void write(const std::vector<Need>& needs);
  void write(const Unordered& unordered, std::optional<Memory> memory = {});

  static inline std::atomic<Checker*> started_{nullptr};
  static inline std::atomic<bool> exiting_{false};
  std::mutex mutex_;
  Ordering ordering_;
  Watches watches_;
  Reliances reliances_;
  Conflicts conflicts_;
  Dependencies dependencies_;
  bool exiting_soon_ = false;
  std::atomic<bool> any_open_{false};
  std::atomic<uintptr_t> lowest_{0}, highest_{0};
  std::atomic<uint32_t> outcomes_{0};
};

}  // namespace streamscope
