#include "sleeping_threads.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <optional>

#include "support.h"

namespace streamscope {
namespace {

std::string told_of(const std::string& thread, const char* what) {
  char text[4096];
  int file = open(("/proc/self/task/" + thread + "/" + what).c_str(), O_RDONLY | O_CLOEXEC);
  ssize_t bytes = file < 0 ? 0 : read(file, text, sizeof text);
  if (file >= 0) close(file);
  return {text, size_t(std::max<ssize_t>(bytes, 0))};
}

// The driver names one of its threads "cuda" and eleven hexadecimal digits.
bool is_the_programs(const std::string& name) {
  bool numbered = name.rfind("cuda", 0) == 0 && strspn(name.c_str() + 4, "0123456789abcdef") == 11;
  return !numbered && name != "cuda-EvtHandlr\n" && name != std::string(kOwnThreadName) + "\n";
}

bool awaits_another_thread(const std::string& thread) {
  long call;
  unsigned long operation, timeout;
  if (sscanf(told_of(thread, "syscall").c_str(), "%ld %*x %lx %*x %lx", &call, &operation, &timeout) != 3) return false;
  operation &= ~FUTEX_CLOCK_REALTIME;
  return call == SYS_futex && !timeout && (operation == FUTEX_WAIT_PRIVATE || operation == FUTEX_WAIT_BITSET_PRIVATE);
}

// For each of them, how often it has left the processor. Nothing if one may be awake.
std::optional<std::map<std::string, std::string>> sleepers() {
  std::unique_ptr<DIR, int (*)(DIR*)> threads(opendir("/proc/self/task"), closedir);
  if (!threads) return {};
  std::map<std::string, std::string> found;
  while (const dirent* entry = readdir(threads.get())) {
    std::string thread = entry->d_name;
    if (thread[0] == '.' || stol(thread) == syscall(SYS_gettid) || !is_the_programs(told_of(thread, "comm"))) continue;
    if (!awaits_another_thread(thread)) return {};
    std::string status = told_of(thread, "status");
    found[thread] = status.erase(0, status.find("voluntary_ctxt_switches"));
  }
  return found;
}

}  // namespace

// In a single pass, one thread could wake another that has been looked at, and fall asleep.
bool other_threads_sleep() {
  auto first = sleepers();
  return first && first == sleepers();
}

}  // namespace streamscope
