// How many threads keep an SM busy, for twelve kinds of kernel. The replay assumes one such figure for all.
//
//   nvcc -O2 -std=c++17 -arch=native sm_fill.cu -o sm_fill && ./sm_fill
//
// Every thread does the same work. If a full SM gets three times as much done as 256 threads do, 768 fill it.
#include <algorithm>
#include <cstdio>
#include <vector>

constexpr int kBlock = 256, kTurns = 2048, kRepeats = 9;
constexpr unsigned kInL1 = 1 << 14, kInL2 = 1 << 21, kInMemory = 1 << 28;  // elements

enum Kind { Horner, Rotations, Doubles, Hash, Sines, Branches, Stencil, Tiles, Reduction, Stream, Gather, Histogram };
const char* kNames[] = {"polynomial", "rotations", "doubles", "hash",   "sines",  "branches",
                        "stencil",    "tiles",     "reduction", "stream", "gather", "histogram"};

__device__ unsigned mixed(unsigned x) { return x = (x ^ x >> 16) * 0x45d9f3bu, x ^ x >> 13; }

template <Kind kind>
__global__ void __launch_bounds__(kBlock, 8) work(const float* from, float* to) {
  __shared__ float tile[kBlock];
  unsigned own = blockIdx.x * kBlock + threadIdx.x, all = gridDim.x * kBlock, bits = own + 1;
  float x = from[own % kInL1] + 0.5f, y = 1, z = 2, w = 3;
  double wide = x;
  tile[threadIdx.x] = x;
  __syncthreads();
  for (unsigned turn = 0; turn < kTurns; turn++) {
    if (kind == Horner) y = y * x + 1;
    if (kind == Rotations) y = y * x - z, z = z * x + w, w = w * x - y;
    if (kind == Doubles) wide = wide * x + 1 / (wide + 2);
    if (kind == Hash) bits = mixed(bits);
    if (kind == Sines) y += sinf(x * turn) * expf(-y);
    if (kind == Branches) bits = bits % 3 ? mixed(bits) : bits % 5 ? bits / (turn + 1) + own : bits * 7 + 1;
    if (kind == Stencil) y += from[(own + turn) % kInL1] * x;
    if (kind == Tiles) y += tile[(threadIdx.x & ~15) + turn % 16] * tile[(turn * 16 + threadIdx.x % 16) % kBlock];
    if (kind == Reduction) {
      if (unsigned half = 128 >> turn % 8; threadIdx.x < half) tile[threadIdx.x] += tile[threadIdx.x + half];
      __syncthreads();
    }
    if (kind == Stream) y += from[(own + turn * all) % kInMemory];
    if (kind == Gather) y += from[(bits = mixed(bits + turn)) % kInL2];
    if (kind == Histogram) atomicAdd(tile + (bits = mixed(bits)) % kBlock, 1);
  }
  to[own] = y + z + w + wide + bits + tile[threadIdx.x];
}

float milliseconds(void (*kernel)(const float*, float*), int blocks, const float* from, float* to) {
  cudaEvent_t start, end;
  cudaEventCreate(&start), cudaEventCreate(&end);
  std::vector<float> times(kRepeats);
  for (float& time : times) {
    kernel<<<blocks, kBlock>>>(from, to);  // so that the next is queued in time
    cudaEventRecord(start);
    for (int launch = 0; launch < 4; launch++) kernel<<<blocks, kBlock>>>(from, to);
    cudaEventRecord(end), cudaEventSynchronize(end);
    cudaEventElapsedTime(&time, start, end);
  }
  std::sort(times.begin(), times.end());
  return times[kRepeats / 2];
}

int main() {
  cudaDeviceProp gpu;
  cudaGetDeviceProperties(&gpu, 0);
  int sms = gpu.multiProcessorCount, most = gpu.maxThreadsPerMultiProcessor / kBlock;
  float *from, *to;
  cudaMalloc(&from, sizeof(float) * kInMemory), cudaMemset(from, 0, sizeof(float) * kInMemory);
  cudaMalloc(&to, sizeof(float) * sms * most * kBlock);
  std::vector<float> fills;
  for (auto kernel : {work<Horner>, work<Rotations>, work<Doubles>, work<Hash>, work<Sines>, work<Branches>,
                      work<Stencil>, work<Tiles>, work<Reduction>, work<Stream>, work<Gather>, work<Histogram>}) {
    std::printf("%-11s", kNames[fills.size()]);
    float alone = milliseconds(kernel, sms, from, to), gain = 1;
    for (int blocks = 2; blocks <= most; blocks++) {
      std::printf("%5.1f", gain = blocks * alone / milliseconds(kernel, blocks * sms, from, to));
    }
    std::printf(" times the work: %.0f threads fill an SM\n", fills.emplace_back(gain * kBlock));
  }
  std::sort(fills.begin(), fills.end());
  std::printf("%s: median %.0f\n", gpu.name, (fills[5] + fills[6]) / 2);
  return cudaDeviceSynchronize() != cudaSuccess;
}
