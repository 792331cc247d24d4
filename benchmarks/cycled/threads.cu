// Three threads count on the GPU and check their sums, until the input ends. They take turns, unless there is an
// argument. One of them also makes and launches graphs. A fourth polls an event, as a watchdog does.
#include <cuda_runtime.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#define OK(call) \
  if (cudaError_t error = call) fprintf(stderr, "%s: %s\n", #call, cudaGetErrorName(error)), _Exit(1)

constexpr int kWorkers = 3, kInGraph = 5, kLaunches = 40;
std::atomic<bool> ending{false};
std::atomic<int> turn{0};

void pause_us(int time) { std::this_thread::sleep_for(std::chrono::microseconds(time)); }

__global__ void count(unsigned* sum) { ++*sum; }
__global__ void count_in_graph(unsigned* sum) { ++*sum; }

cudaGraphExec_t captured(cudaStream_t stream, unsigned* sum) {
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  for (int node = 0; node < kInGraph; node++) count_in_graph<<<1, 1, 0, stream>>>(sum);
  OK(cudaStreamEndCapture(stream, &graph));
  OK(cudaGraphInstantiate(&ready, graph));
  OK(cudaGraphDestroy(graph));
  return ready;
}

void work(int number, bool takes_turns) {
  unsigned *sum, *seen, expected = 0;
  cudaStream_t stream;
  OK(cudaMalloc(&sum, sizeof *sum));
  OK(cudaMallocHost(&seen, sizeof *seen));
  OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  cudaGraphExec_t graph = captured(stream, sum);
  for (int round = 0; !ending; round++) {
    while (takes_turns && turn % kWorkers != number && !ending) pause_us(100);
    if (round == 0) OK(cudaMemsetAsync(sum, 0, sizeof *sum, stream));
    for (int launch = 0; launch < kLaunches; launch++, expected++) count<<<1, 1, 0, stream>>>(sum);
    if (number == 0) {
      OK(cudaGraphLaunch(graph, stream));
      expected += kInGraph;
    }
    OK(cudaMemcpyAsync(seen, sum, sizeof *sum, cudaMemcpyDeviceToHost, stream));
    OK(cudaStreamSynchronize(stream));
    if (*seen != expected) fprintf(stderr, "%u is not %u\n", *seen, expected), _Exit(1);
    if (number == 0 && round % 16 == 0) {
      OK(cudaGraphExecDestroy(graph));
      graph = captured(stream, sum);
    }
    turn++;
  }
}

void watch() {
  cudaEvent_t event;
  OK(cudaEventCreate(&event));
  for (; !ending; pause_us(5000)) OK(cudaEventQuery(event));
}

int main(int argc, char**) {
  std::vector<std::thread> threads;
  for (int number = 0; number < kWorkers; number++) threads.emplace_back(work, number, argc == 1);
  threads.emplace_back(watch);
  while (getchar() != EOF) continue;
  ending = true;
  for (auto& thread : threads) thread.join();
}
