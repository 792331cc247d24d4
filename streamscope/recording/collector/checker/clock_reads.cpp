#include "clock_reads.h"

#include <atomic>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "support.h"

namespace streamscope {
namespace {

constexpr size_t kMostCallers = 256;
constexpr uintptr_t kWithoutGil = uintptr_t{1} << 63;
std::atomic<uintptr_t> callers[kMostCallers];
std::atomic<bool> any_caller, too_many_callers;
int (*holds_gil)();

bool counts(uintptr_t caller) {
  Dl_info found;
  if (!dladdr(reinterpret_cast<void*>(caller & ~kWithoutGil), &found) || !found.dli_fname) return true;
  Dl_info python;
  if (caller & kWithoutGil && dladdr(reinterpret_cast<void*>(holds_gil), &python) &&
      python.dli_fbase == found.dli_fbase &&
      std::string_view(python.dli_fname).find("python") != std::string_view::npos) {
    return false;
  }
  std::string_view name = found.dli_fname;
  return !is_nvidias(name.substr(name.rfind('/') + 1));
}

bool counts_cached(uintptr_t caller) {
  static auto& known = *new std::unordered_map<uintptr_t, bool>;
  static std::mutex mutex;
  std::unique_lock lock(mutex);
  if (auto found = known.find(caller); found != known.end()) return found->second;
  lock.unlock();
  bool answer = counts(caller);
  lock.lock();
  return known[caller] = answer;
}

}  // namespace

bool is_nvidias(std::string_view file) {
  for (std::string_view prefix :
       {"libcuda.so", "libcudart.so", "libcupti.so", "libsanitizer-public", "libcublas", "libcudnn", "libnvidia-"}) {
    if (file.substr(0, prefix.size()) == prefix) return true;
  }
  return false;
}

void prepare_for_clock_reads() { resolve(RTLD_DEFAULT, "PyGILState_Check", holds_gil); }

void note_clock_read(const void* address) {
  uintptr_t caller = reinterpret_cast<uintptr_t>(address) | (holds_gil && !holds_gil() ? kWithoutGil : 0);
  bool noted = false;
  for (size_t i = 0; i < kMostCallers && !noted; i++) {
    uintptr_t held = 0;
    noted = callers[(caller + i) % kMostCallers].compare_exchange_strong(held, caller) || held == caller;
  }
  if (!noted) too_many_callers = true;
  any_caller = true;
}

void take_clock_reads(const std::function<void()>& count) {
  // Another thread may have taken this one's reads, and not yet counted them.
  static std::atomic<int> takers;
  if (!any_caller) return takers ? count() : void();
  bool read = takers++ > 0;
  any_caller = false;
  read |= too_many_callers.exchange(false);
  for (auto& slot : callers) {
    uintptr_t caller = slot ? slot.exchange(0) : 0;
    if (caller && counts_cached(caller)) read = true;
  }
  if (read) count();
  takers--;
}

}  // namespace streamscope
