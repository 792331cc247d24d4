#include "stack_sampler.h"

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <random>
#include <thread>

#include "sleeping_threads.h"
#include "support.h"

namespace streamscope {
namespace {

constexpr double kShortestPauseNs = 1e6, kLongestPauseNs = 1e9;
// The pause doubles with each so many rows and frames, so a trace grows with the logarithm of a run's length.
constexpr double kRecordsPerDoubling = 400'000;
// A sample stands for the time up to its neighbours, unless we were kept from running for longer than this.
constexpr int64_t kMostLateNs = 20'000'000;

// Of one core. Where the program keeps all its cores busy, that takes at most 1% from it.
double allowed_share() {
  cpu_set_t cores;
  return 0.01 * (sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::min(CPU_COUNT(&cores), 5) : 1);
}

}  // namespace

bool StackSampler::prepare() {
  if (!python_.unknown_version().empty()) {
    spool_.note(NoteKind::Warning, 0,
                "Python stacks were not sampled: the frames of this build of Python " + python_.unknown_version() +
                    " cannot be read (CPython 3.9 to 3.14 with the GIL can)");
  }
  if (!python_.layout()) return false;
  if (!stacks_.can_copy()) {
    spool_.note(NoteKind::Warning, 0,
                "Python stacks were not sampled: this system lets a process read its own memory neither with "
                "process_vm_readv nor from /proc/self/mem");
    return false;
  }
  if (auto main = stacks_.main_thread()) {
    spool_.append(Thread{main->tid, spool_.intern(program_invocation_short_name)});
    add(*main);
  }
  return running_ = true;
}

void StackSampler::run() {
  prctl(PR_SET_NAME, kOwnThreadName);
  std::minstd_rand random;
  std::uniform_real_distribution jitter(0.75, 1.25);  // or samples could keep step with the program's loop
  double share = allowed_share(), cost_ns = kShortestPauseNs * share;
  for (int64_t pause_ns = 0; running_;) {
    if (int64_t start = now_ns(); window_.holds(start)) {
      sample_all(pause_ns);
      // A round that took far longer than usual was most likely descheduled.
      cost_ns += (std::min<double>(now_ns() - start, 3 * cost_ns + 1000) - cost_ns) / 16;
    } else {
      changes_ = 0;  // each burst is a trace of its own
    }
    double for_size = kShortestPauseNs * std::exp2((changes_ + stacks_.frames_written()) / kRecordsPerDoubling);
    pause_ns = std::min(std::max(for_size, cost_ns / share), kLongestPauseNs) * jitter(random);
    std::this_thread::sleep_for(std::chrono::nanoseconds(pause_ns));
  }
}

bool StackSampler::add_this_thread(uint32_t tid) {
  const char* state = running_ ? python_.thread_state() : nullptr;
  if (state) add({tid, state, pthread_self()});
  return state;
}

void StackSampler::add(const RunningStacks::Target& target) {
  auto fresh = std::make_shared<Sampled>(Sampled{target, {}, {0, 0, target.tid, kNoId}});
  std::lock_guard lock(mutex_);
  auto& thread = threads_[target.tid];
  if (!thread || thread->target.state != target.state) thread = fresh;
}

void StackSampler::remove_thread(uint32_t tid) {
  std::lock_guard lock(mutex_);
  if (auto ended = threads_.extract(tid)) write(ended.mapped()->row);
}

void StackSampler::sample_all(int64_t pause_ns) {
  std::vector<std::shared_ptr<Sampled>> threads;
  {
    std::lock_guard lock(mutex_);
    for (const auto& [tid, thread] : threads_) threads.push_back(thread);
  }
  for (const auto& thread : threads) {
    int64_t time = now_ns();
    uint32_t site = stacks_.site_of(thread->target, thread->trail);
    std::lock_guard lock(mutex_);
    if (threads_.count(thread->target.tid) && window_.holds(time)) extend(thread->row, site, time, pause_ns);
  }
}

void StackSampler::extend(Sample& row, uint32_t site, int64_t time, int64_t pause_ns) {
  bool follows = row.end && time - row.end <= pause_ns + kMostLateNs;
  if (!follows || site != row.site) {
    if (follows) row.end += (time - row.end) / 2;
    write(row);
    if (!follows) row.start = time;
    row.site = site;
    changes_++;
  }
  row.end = time;
}

void StackSampler::write(Sample& row) {
  if (row.site != kNoId && row.end > row.start) spool_.append(row);
  row.start = row.end;
}

void StackSampler::write_rows() {
  std::lock_guard lock(mutex_);
  for (const auto& [tid, thread] : threads_) write(thread->row);
}

void StackSampler::finish() {
  running_ = false;
  write_rows();
  std::lock_guard lock(mutex_);
  threads_.clear();
}

}  // namespace streamscope
