#include "faults.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <string_view>

#include "checker.h"
#include "next_function.h"

namespace streamscope {
namespace {

#ifdef __x86_64__
constexpr greg_t kTrapFlag = 0x100, kWriteFault = 2;
bool can_step(const ucontext_t& context) { return !sigismember(&context.uc_sigmask, SIGTRAP); }
bool known_write(const ucontext_t& context) { return context.uc_mcontext.gregs[REG_ERR] & kWriteFault; }
void set_stepping(ucontext_t& context, bool on) {
  greg_t& flags = context.uc_mcontext.gregs[REG_EFL];
  flags = on ? flags | kTrapFlag : flags & ~kTrapFlag;
}
#else
bool can_step(const ucontext_t&) { return false; }
bool known_write(const ucontext_t&) { return false; }
void set_stepping(ucontext_t&, bool) {}
#endif

std::atomic<bool> caught{false};
struct sigaction programs_segv, programs_trap;

constexpr int kMostPagesInOneStep = 4;
struct ThreadState {
  sigjmp_buf* hashing;
  Span stepping[kMostPagesInOneStep];
  int pages_stepping;
  uint64_t retried_at;
};
__attribute__((tls_model("initial-exec"))) __thread ThreadState thread{};

int real_sigaction(int number, const struct sigaction* action, struct sigaction* before) {
  return NEXT_FUNCTION(sigaction)(number, action, before);
}

struct sigaction* programs_action(int number) {
  if (!caught) return nullptr;
  return number == SIGSEGV ? &programs_segv : number == SIGTRAP ? &programs_trap : nullptr;
}

// The system kills a thread that faults while it blocks the signal.
sigset_t without_ours(sigset_t signals) {
  sigdelset(&signals, SIGSEGV);
  sigdelset(&signals, SIGTRAP);
  return signals;
}

template <class Change>
int keeping_ours_open(Change* change, int how, const sigset_t* signals, sigset_t* before) {
  if (!signals || how == SIG_UNBLOCK) return change(how, signals, before);
  sigset_t fewer = without_ours(*signals);
  return change(how, &fewer, before);
}

void pass_on(int number, siginfo_t* info, void* context) {
  struct sigaction& theirs = *programs_action(number);
  struct sigaction action = theirs;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    real_sigaction(number, &action, nullptr);
    raise(number);
    return;
  }
  if (action.sa_flags & SA_RESETHAND) theirs = {};
  if (action.sa_flags & SA_SIGINFO) return action.sa_sigaction(number, info, context);
  action.sa_handler(number);
}

// Returns whether the instruction should be tried again.
bool explain(Watches& watches, Span byte, ucontext_t& context, bool ours) {
  Span page = byte.pages_touched();
  int protection = watches.protection_of(page);
  // Another thread may have lifted the guard since the fault.
  if (protection & PROT_WRITE)
    return std::exchange(thread.retried_at, watches.guard_changes()) != watches.guard_changes();
  // We read a call's arguments, which may lie in guarded memory.
  if (ours) return watches.give_up_guards(page), true;
  auto access = protection == PROT_READ || known_write(context) ? Watches::Access::Write : Watches::Access::Read;
  if (!driver_depth && watches.touch(byte, access)) return true;
  watches.allow_for_wide_access(byte.begin);
  // A neighbour on the page runs for one instruction with the page open.
  if (can_step(context) && thread.pages_stepping < kMostPagesInOneStep) {
    watches.tolerate_neighbour(page);
    thread.stepping[thread.pages_stepping++] = page;
    set_stepping(context, true);
  } else {
    watches.give_up_guards(page);
  }
  return true;
}

void on_segv(int number, siginfo_t* info, void* context) {
  if (thread.hashing) siglongjmp(*thread.hashing, 1);
  bool explained = false;
  if (Checker* checker = Checker::started(); checker && !updating && info->si_code > 0) {
    bool ours = in_checker;
    auto& interrupted = *static_cast<ucontext_t*>(context);
    checker->update(
        [&](Ordering&, Watches& watches) {
          explained = explain(watches, Span::of(info->si_addr, 1), interrupted, ours);
        },
        true);
  }
  if (!explained) pass_on(number, info, context);
}

void on_watchpoint(const siginfo_t& info) {
  Checker* checker = Checker::started();
  if (!checker || in_checker || driver_depth) return;
  checker->update([&](Ordering&, Watches& watches) { watches.touch(Span::of(info.si_addr, 1), Watches::Access::Read); },
                  true);
}

void on_trap(int number, siginfo_t* info, void* context) {
  if (Watchpoint::raised(*info)) on_watchpoint(*info);
  if (!thread.pages_stepping) return Watchpoint::raised(*info) ? void() : pass_on(number, info, context);
  set_stepping(*static_cast<ucontext_t*>(context), false);
  int pages = std::exchange(thread.pages_stepping, 0);
  if (Checker* checker = Checker::started()) {
    checker->update([&](Ordering&, Watches& watches) {
      for (int i = 0; i < pages; i++) watches.apply_guards(thread.stepping[i]);
    });
  }
}

}  // namespace

void catch_faults() {
  if (caught) return;
  struct sigaction action = {};
  action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART;
  action.sa_sigaction = on_segv;
  real_sigaction(SIGSEGV, &action, &programs_segv);
  action.sa_sigaction = on_trap;
  real_sigaction(SIGTRAP, &action, &programs_trap);
  caught = true;
}

std::optional<size_t> hash_if_mapped(const Region& region) {
  sigjmp_buf unmapped;
  if (sigsetjmp(unmapped, 0)) {
    thread.hashing = nullptr;
    return std::nullopt;
  }
  thread.hashing = &unmapped;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  volatile size_t hash = 0;
  region.for_each_row([&](Span row) {
    std::string_view bytes(reinterpret_cast<const char*>(row.begin), row.end - row.begin);
    hash = hash * 31 + std::hash<std::string_view>{}(bytes);
  });
  std::atomic_signal_fence(std::memory_order_seq_cst);
  thread.hashing = nullptr;
  return hash;
}

}  // namespace streamscope

// A handler that the program installs later goes behind ours.
STREAMSCOPE_EXPORT int sigaction(int number, const struct sigaction* action, struct sigaction* before) noexcept {
  struct sigaction* theirs = streamscope::programs_action(number);
  if (!theirs) {
    struct sigaction open = {};
    if (action) open = *action, open.sa_mask = streamscope::without_ours(action->sa_mask);
    return streamscope::real_sigaction(number, action ? &open : nullptr, before);
  }
  struct sigaction previous = *theirs;
  if (action) *theirs = *action;
  if (before) *before = previous;
  return 0;
}

STREAMSCOPE_EXPORT sighandler_t signal(int number, sighandler_t handler) noexcept {
  struct sigaction* theirs = streamscope::programs_action(number);
  if (!theirs) return NEXT_FUNCTION(signal)(number, handler);
  struct sigaction action = {};
  action.sa_handler = handler;
  return std::exchange(*theirs, action).sa_handler;
}

STREAMSCOPE_EXPORT int pthread_sigmask(int how, const sigset_t* signals, sigset_t* before) noexcept {
  return streamscope::keeping_ours_open(NEXT_FUNCTION(pthread_sigmask), how, signals, before);
}

STREAMSCOPE_EXPORT int sigprocmask(int how, const sigset_t* signals, sigset_t* before) noexcept {
  return streamscope::keeping_ours_open(NEXT_FUNCTION(sigprocmask), how, signals, before);
}
