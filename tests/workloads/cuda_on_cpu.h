// A stand-in for the CUDA language, so that g++ can run the real kernels one thread at a time.
#include <ucontext.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __shared__ static

static struct { int x; } threadIdx, blockIdx, blockDim, gridDim;
static ucontext_t scheduler;
static std::vector<ucontext_t> fibres;
static std::function<void()> thread_body;
static int threads_running;

static inline int atomicAdd(int* target, int value) { return std::exchange(*target, *target + value); }
static inline void __syncthreads() { swapcontext(&fibres.at(threadIdx.x), &scheduler); }

static void run_block_with_barriers() {
  constexpr int stack_bytes = 16384;
  std::vector<char> stacks(blockDim.x * stack_bytes);
  fibres.resize(blockDim.x);
  for (int thread = 0; thread < blockDim.x; ++thread) {
    getcontext(&fibres[thread]);
    fibres[thread].uc_stack = {&stacks[thread * stack_bytes], 0, stack_bytes};
    fibres[thread].uc_link = &scheduler;
    makecontext(&fibres[thread], [] { thread_body(), --threads_running; }, 0);
  }
  for (threads_running = blockDim.x; threads_running;) {
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) swapcontext(&scheduler, &fibres[threadIdx.x]);
  }
  fibres.clear();
}

template <class... Parameters, size_t... index>
static void call(void (*kernel)(Parameters...), const int64_t* arguments, std::index_sequence<index...>) {
  static_assert(((sizeof(Parameters) == sizeof(int64_t)) && ...));
  kernel((Parameters)arguments[index]...);
}

template <class... Parameters>
static bool launch(void (*kernel)(Parameters...), int blocks, int threads, bool barriers,
                   const int64_t* arguments, int count) {
  if (count != sizeof...(Parameters)) return false;
  thread_body = [=] { call(kernel, arguments, std::index_sequence_for<Parameters...>{}); };
  gridDim.x = blocks, blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    if (barriers) run_block_with_barriers();
    else for (threadIdx.x = threads; threadIdx.x--;) thread_body();
  }
  return true;
}

#define LAUNCHER(kernel)                                                                          \
  extern "C" int launch_##kernel(int blocks, int threads, const int64_t* arguments, int count) { \
    return launch(kernel, blocks, threads, !strcmp(#kernel, "prefix_sum"), arguments, count);     \
  }
