// A program with no NVTX: 10 rounds of 3 count kernels and 2 fill kernels, with copies of each kind.
// Build: nvcc -O2 -g no_ranges.cu -o no_ranges
#include <cuda_runtime.h>

#include <vector>

__global__ void count_hits(float* values) { values[blockIdx.x * blockDim.x + threadIdx.x] += 1; }

template <int Factor>
__global__ void fill_hits(float* values) {
  __shared__ float staged[128];
  staged[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = Factor * staged[127 - threadIdx.x];
}

__attribute__((noinline)) void find_seeds(float* values, cudaStream_t stream) {
  for (int i = 0; i < 3; i++) count_hits<<<8, 128, 0, stream>>>(values);
}

__attribute__((noinline)) void fit_seeds(float* values, cudaStream_t stream) {
  for (int i = 0; i < 2; i++) fill_hits<2><<<1, 128, 0, stream>>>(values);
}

int main() {
  cudaStream_t blocking, non_blocking;
  cudaEvent_t counted;
  float *values, *pinned;
  std::vector<float> pageable(1024);
  cudaStreamCreate(&blocking);
  cudaStreamCreateWithFlags(&non_blocking, cudaStreamNonBlocking);
  cudaEventCreate(&counted);
  cudaMalloc(&values, 4096);
  cudaMallocHost(&pinned, 2048);
  cudaMemset(values, 0, 4096);
  cudaMemcpy(values, pageable.data(), 4096, cudaMemcpyHostToDevice);
  for (int round = 0; round < 10; round++) {
    find_seeds(values, blocking);
    cudaEventRecord(counted, blocking);
    cudaStreamWaitEvent(non_blocking, counted);
    fit_seeds(values, non_blocking);
    cudaMemcpyAsync(pinned, values, 2048, cudaMemcpyDeviceToHost, non_blocking);
    cudaStreamSynchronize(non_blocking);
  }
  cudaDeviceSynchronize();
  cudaFree(values);
  return cudaGetLastError();
}
