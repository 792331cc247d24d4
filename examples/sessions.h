// Runs sessions as threads of one context, for small_kernels.cu and transcode.cu.
//
// Their arguments begin with THREADS and SECONDS. With the one argument "-", each line of stdin holds the arguments
// of a run instead. The context and the sessions then last from run to run, which saves starting them again.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <iterator>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

using Words = std::vector<std::string>;

inline std::atomic<bool> interrupted{false};

[[noreturn]] inline void fail(const std::string& cause) {
  std::fprintf(stderr, "error: %s\n", cause.c_str());
  std::_Exit(2);  // other threads may be inside CUDA
}

inline void check(cudaError_t status) {
  if (status != cudaSuccess) fail(cudaGetErrorString(status));
}

inline double number(const Words& words, size_t at, double otherwise, double least, double most) {
  if (at >= words.size()) return otherwise;
  std::istringstream text(words[at]);
  double value;
  if (text >> value && text.eof() && value >= least && value <= most) return value;
  std::ostringstream cause;
  cause << words[at] << ": give a number from " << least << " to " << most;
  fail(cause.str());
}

// A Session has Options made from the words, prepare(options), step(), finish(), and a static report(steps, rate).
template <class Session>
void run_once(const Words& words, std::deque<Session>& sessions) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  constexpr double kReportEvery = 0.2;
  const size_t count = number(words, 0, 1, 1, 256);
  const double seconds = number(words, 1, 600, 0, 1e6);
  const typename Session::Options options(words);
  for (size_t at = 0; at < count; ++at) {
    if (at == sessions.size()) sessions.emplace_back();
    sessions[at].prepare(options);
  }

  std::atomic<bool> stopping{false};
  std::atomic<long long> steps{0};
  std::vector<std::thread> threads;
  const auto start = Clock::now();
  const auto elapsed = [start] { return Seconds(Clock::now() - start).count(); };
  for (size_t at = 0; at < count && seconds > 0; ++at) {
    threads.emplace_back([&, at] {
      check(cudaSetDevice(0));
      for (; !stopping; ++steps) sessions[at].step();
      sessions[at].finish();
    });
  }
  long long reported = 0;
  for (double last = 0; !interrupted && last < seconds;) {
    std::this_thread::sleep_for(Seconds(std::min(kReportEvery, seconds - last)));
    const double now = elapsed();
    const long long done = steps;
    Session::report(done, (done - reported) / (now - last));
    std::fflush(stdout);
    reported = done, last = now;
  }
  stopping = true;
  for (std::thread& thread : threads) thread.join();
  std::printf("done: %lld in %.6f s\n", steps.load(), elapsed());
  std::fflush(stdout);
}

template <class Session>
int run_sessions(int argc, char** argv) {
  for (int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { interrupted = true; });
  std::deque<Session> sessions;
  if (const Words words(argv + 1, argv + argc); words != Words{"-"}) {
    run_once(words, sessions);
    return 0;
  }
  for (std::string line; !interrupted && std::getline(std::cin, line);) {
    std::istringstream text(line);
    run_once(Words(std::istream_iterator<std::string>(text), {}), sessions);
  }
  return 0;
}
