#include "watchpoint.h"

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include <cstddef>
#include <cstring>

namespace streamscope {
namespace {

constexpr size_t kMostBytes = 32, kWidest = 8;  // four debug registers
// Linux 5.13 has these, which older headers lack: the flags `remove_on_exec` and `sigtrap`, and TRAP_PERF.
constexpr uint64_t kTrapFlags = uint64_t{3} << 36;
constexpr int kPerfTrap = 6;

int open_event(uintptr_t address, size_t bytes) {
  perf_event_attr event = {};
  event.size = sizeof event;
  event.type = PERF_TYPE_BREAKPOINT;
  event.bp_type = HW_BREAKPOINT_RW;
  event.bp_addr = address;
  event.bp_len = bytes;
  event.sample_period = event.exclude_kernel = event.exclude_hv = 1;
  char* place = reinterpret_cast<char*>(&event) + offsetof(perf_event_attr, read_format) + sizeof event.read_format;
  uint64_t flags;
  memcpy(&flags, place, sizeof flags);
  memcpy(place, &(flags |= kTrapFlags), sizeof flags);
  return syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

}  // namespace

std::shared_ptr<Watchpoint> Watchpoint::over(Span span) {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  if (span.end - span.begin > kMostBytes || sigismember(&blocked, SIGTRAP)) return nullptr;
  auto watchpoint = std::make_shared<Watchpoint>();
  while (!span.empty()) {
    size_t bytes = kWidest;
    while (span.begin % bytes || span.begin + bytes > span.end) bytes /= 2;
    int event = open_event(span.begin, bytes);
    if (event < 0) return nullptr;
    watchpoint->events_.push_back(event);
    span.begin += bytes;
  }
  return watchpoint;
}

bool Watchpoint::raised(const siginfo_t& info) { return info.si_code == kPerfTrap; }

Watchpoint::~Watchpoint() {
  for (int event : events_) close(event);
}

}  // namespace streamscope
