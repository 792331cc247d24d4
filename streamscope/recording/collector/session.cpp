#include "session.h"

#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <new>
#include <thread>

#include "sleeping_threads.h"
#include "support.h"

namespace streamscope {
namespace {

constexpr int64_t kFlushPeriodNs = 100'000'000;
constexpr std::chrono::seconds kLongestWaitAtExit{10};

std::atomic<Session*> current{nullptr};
std::atomic<bool> environment_read{false};
std::mutex starting;

std::string variable(const char* name) {
  const char* value = getenv(name);
  return value ? value : "";
}

int64_t number(const char* name) { return atoll(variable(name).c_str()); }

Options options_from_environment() {
  std::string stacks = variable("STREAMSCOPE_LAUNCH_STACKS");
  return {variable("STREAMSCOPE_SPOOL"), variable("STREAMSCOPE_CUPTI_PATH"),
          !variable("STREAMSCOPE_CUPTI_FORCED").empty(), !variable("STREAMSCOPE_STAYS_ATTACHED").empty(),
          stacks == "every" ? LaunchStacks::Every : stacks == "budgeted" ? LaunchStacks::Budgeted : LaunchStacks::None,
          !variable("STREAMSCOPE_SAMPLES").empty(),
          {number("STREAMSCOPE_NOT_BEFORE_NS"), number("STREAMSCOPE_DURATION_NS"), variable("STREAMSCOPE_CAPTURE"),
           number("STREAMSCOPE_EVERY_NS"), number("STREAMSCOPE_DRAIN_NS"), number("STREAMSCOPE_MOST_SPOOLED_BYTES")}};
}

// The folder goes when the trace has been written, and processes that start after that are left alone.
bool is_wanted(const Options& options) {
  return !options.folder.empty() && (access(options.folder.c_str(), F_OK) == 0 || errno != ENOENT);
}

// The host's signals must keep going to the host's threads.
template <class Body>
void start_thread_without_signals(Body body) {
  struct Blocked {
    sigset_t before;
    Blocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~Blocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } blocked;
  std::thread(body).detach();
}

__attribute__((constructor)) void forget_session_at_fork() {
  pthread_atfork(nullptr, nullptr, [] {
    current = nullptr;
    environment_read = false;
    new (&starting) std::mutex;
  });
}

void stop_sampling_this_thread() {
  if (Session* session = current) guarded([&] { session->sampler.remove_thread(syscall(SYS_gettid)); });
}

// Runs after the host's atexit handlers, which may still close ranges.
__attribute__((destructor)) void stop_at_exit() { guarded(Session::stop); }

}  // namespace

Session* running_session() noexcept { return current; }

void count_failure() noexcept {
  if (Session* session = current) session->spool.count_dropped(1);
}

Session::Session(Options given, const PythonFrames& python)
    : options(std::move(given)), spool(options.folder, options.bounds.most_spooled_bytes),
      window(options.bounds, spool), sites(spool, python), sampler(sites.python(), spool, window, sites),
      stage_timer(spool), tracer(*this) {
  spool.note(NoteKind::LaunchStacks, static_cast<int64_t>(options.launch_stacks));
  // Set by torchrun, Open MPI, MPICH and Slurm.
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    if (std::string rank = variable(name); !rank.empty() && rank.find_first_not_of("0123456789") == rank.npos) {
      spool.note(NoteKind::Rank, atoll(rank.c_str()));
      break;
    }
  }
}

Session* Session::active() {
  if (!environment_read) start();
  return current;
}

Session* Session::start() {
  const PythonFrames python;  // takes the loader's lock, which a thread waiting for ours may hold
  std::lock_guard lock(starting);
  Options options = options_from_environment();
  Session* session = current || !is_wanted(options) ? nullptr : new Session(std::move(options), python);
  if (session) {
    bool samples = session->options.samples && session->sampler.prepare();
    current = session;
    start_thread_without_signals([session] { guarded([&] { session->flush_until_stopped(); }); });
    if (samples) start_thread_without_signals([session] { guarded([&] { session->sampler.run(); }); });
  }
  environment_read = true;
  return session;
}

void Session::stop() {
  Session* session = current;
  if (!session || session->stopped_.exchange(true)) return;
  // The flusher may be waiting for the loader's lock, which a host that exits inside dlopen holds.
  std::unique_lock lock(session->flushing_, std::chrono::system_clock::now() + kLongestWaitAtExit);
  if (lock) session->close_spool();
  current = nullptr;
}

void Session::close_spool() {
  sampler.finish();
  window.note_edges();
  sites.write_new();
  spool.close();
}

void Session::flush_until_stopped() {
  prctl(PR_SET_NAME, kOwnThreadName);
  for (int64_t flush_at = now_ns() + kFlushPeriodNs, look_at = now_ns();;) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(std::min(flush_at, look_at) - now_ns()));
    std::lock_guard lock(flushing_);
    if (stopped_) return;
    if (options.bounds.in_bursts()) window.follow_request(options.folder);
    look_at = tracer.follow_window();
    int64_t now = now_ns();
    if (now < flush_at) continue;
    bool ends_burst = options.bounds.in_bursts() && window.burst_has_drained(now);
    tracer.collect(ends_burst || window.is_drained(now));
    stage_timer.collect();
    if (window.is_drained(now)) {
      close_spool();
      current = nullptr;
      return;
    }
    window.note_edges();
    sites.write_new();
    sampler.write_rows();
    spool.flush();
    spool.begin_part(now, ends_burst);
    flush_at = now_ns() + kFlushPeriodNs;
  }
}

uint32_t Session::thread_id() {
  thread_local const Session* announced_in = nullptr;
  thread_local uint32_t tid = 0;
  if (announced_in != this) {
    announced_in = this;
    tid = syscall(SYS_gettid);
    char name[17] = {};
    prctl(PR_GET_NAME, name);
    spool.append(Thread{tid, spool.intern(name)});
    if (sampler.add_this_thread(tid)) when_thread_ends<stop_sampling_this_thread>();
  }
  return tid;
}

}  // namespace streamscope
