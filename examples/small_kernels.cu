// Sessions that launch a small kernel and wait for it, over and over. Each smooths its own row of cells.
//
//   nvcc -O2 -std=c++17 -arch=native small_kernels.cu -o small_kernels
//   ./small_kernels [THREADS [SECONDS [RADIUS]]]
//
// Each thread is a session on a stream of its own. Five times a second, it prints the rate of them all.
// A cell becomes the mean of those within RADIUS of it, so a larger radius makes a longer kernel.
#include <utility>

#include "sessions.h"

using Row = std::vector<int>;

constexpr int kCells = 1 << 14, kBlock = 256, kCheckedSteps = 2;
constexpr size_t kBytes = kCells * sizeof(int);

__global__ void smooth(const int* from, int* to, int radius) {
  int cell = blockIdx.x * blockDim.x + threadIdx.x, sum = 0;
  for (int other = cell - radius; other <= cell + radius; ++other) sum += from[other & (kCells - 1)];
  to[cell] = sum / (2 * radius + 1);
}

Row smoothed(const Row& from, int radius) {
  Row to(kCells);
  int sum = 0;
  for (int other = -radius; other <= radius; ++other) sum += from[other & (kCells - 1)];
  for (int cell = 0; cell < kCells; ++cell) {
    to[cell] = sum / (2 * radius + 1);
    sum += from[(cell + radius + 1) & (kCells - 1)] - from[(cell - radius) & (kCells - 1)];
  }
  return to;
}

class Session {
 public:
  struct Options {
    explicit Options(const Words& words) : radius(number(words, 2, 1, 0, kCells / 2 - 1)) {
      if (words.size() > 3) fail("usage: small_kernels [THREADS [SECONDS [RADIUS]]]");
    }
    int radius;
  };

  Session() {
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    check(cudaMalloc(&from_, kBytes));
    check(cudaMalloc(&to_, kBytes));
  }

  // The first steps with each radius are a warm-up, and must give what the host computes.
  void prepare(const Options& options) {
    if (std::exchange(radius_, options.radius) == options.radius) return;
    Row expected(kCells), found(kCells);
    for (int cell = 0; cell < kCells; ++cell) expected[cell] = cell * 2654435761u >> 16;
    check(cudaMemcpyAsync(from_, expected.data(), kBytes, cudaMemcpyHostToDevice, stream_));
    for (int done = 0; done < kCheckedSteps; ++done) {
      step();
      expected = smoothed(expected, radius_);
    }
    check(cudaMemcpyAsync(found.data(), from_, kBytes, cudaMemcpyDeviceToHost, stream_));
    check(cudaStreamSynchronize(stream_));
    if (found != expected) fail("the GPU's result differs from the host's");
  }

  void step() {
    smooth<<<kCells / kBlock, kBlock, 0, stream_>>>(from_, to_, radius_);
    check(cudaGetLastError());
    check(cudaStreamSynchronize(stream_));
    std::swap(from_, to_);
  }

  void finish() {}

  static void report(long long, double rate) { std::printf("%.1f steps/s\n", rate); }

 private:
  cudaStream_t stream_;
  int *from_, *to_, radius_ = -1;
};

int main(int argc, char** argv) { return run_sessions<Session>(argc, argv); }
