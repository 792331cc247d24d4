// Independent work, first on one stream and then on four: ground truth for the finding `serial`.
// Each case runs STEPS times in a range "CASE serial", and as often in "CASE streams". Usage: side_by_side STEPS
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>
#include <string>

constexpr int kChains = 4;
constexpr size_t kFloats = 4 << 20, kChunkBytes = 4 << 20;

// The first argument gives each case's kernels names of their own.
template <int>
__global__ void burn(const float* in, float* out, int turns) {
  float a = in[threadIdx.x], b = a + 1, c = a + 2, d = a + 3;
  for (int i = 0; i < turns; i++) a = a * 1.0001f + .5f, b = b * 1.0002f + .5f, c = c * 1.0003f + .5f, d = d * 1.0004f + .5f;
  if (blockIdx.x == 0) out[threadIdx.x] = a + b + c + d;
}

__global__ void add_up(const float* parts, float* out) {
  float sum = 0;
  for (int chain = 0; chain < kChains; chain++) sum += parts[chain * kFloats + threadIdx.x];
  out[threadIdx.x] = sum;
}

__global__ void stream_through(float4* data) {
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < kFloats / 4; i += gridDim.x * blockDim.x) {
    float4 four = data[i];
    data[i] = {four.y, four.z, four.w, four.x};
  }
}

cudaStream_t streams[kChains];
int steps;

template <class Step>
void both_ways(std::string name, Step step) {
  for (int count : {1, kChains}) {
    cudaStream_t on[kChains];
    for (int chain = 0; chain < kChains; chain++) on[chain] = streams[chain % count];
    for (int i = -1; i < steps; i++) {
      if (i == 0) nvtxRangePushA((name + (count == 1 ? " serial" : " streams")).c_str());
      step(on);
      for (int chain = 0; chain < count; chain++) cudaStreamSynchronize(on[chain]);
    }
    nvtxRangePop();
  }
}

int main(int, char** arguments) {
  steps = atoi(arguments[1]);
  int sms;
  float *data, *pinned;
  cudaEvent_t done[kChains];
  cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0);
  cudaMalloc(&data, (kChains + 1) * kFloats * sizeof(float));
  cudaMallocHost(&pinned, kChains * kChunkBytes);
  for (auto& stream : streams) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  for (auto& event : done) cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  auto own = [&](int chain) { return data + chain * kFloats; };
  auto chains = [&](const char* name, auto kernel, int blocks, int threads, int turns, int length) {
    both_ways(name, [&](cudaStream_t* on) {
      for (int c = 0; c < kChains; c++)
        for (int i = 0; i < length; i++) kernel<<<blocks, threads, 0, on[c]>>>(own(c), own(c), turns);
    });
  };

  chains("quarter", burn<0>, sms / 4, 512, 10000, 2);
  chains("half", burn<1>, sms / 2, 1024, 8000, 1);
  chains("full", burn<2>, sms * 16, 1024, 200, 2);
  chains("brief", burn<3>, 1, 32, 1, 4);
  both_ways("chunks", [&](cudaStream_t* on) {
    for (int c = 0; c < kChains; c++) {
      float* host = pinned + c * kChunkBytes / sizeof(float);
      cudaMemcpyAsync(own(c), host, kChunkBytes, cudaMemcpyHostToDevice, on[c]);
      burn<4><<<sms * 16, 1024, 0, on[c]>>>(own(c), own(c), 400);
      cudaMemcpyAsync(host, own(c), kChunkBytes, cudaMemcpyDeviceToHost, on[c]);
    }
  });
  both_ways("diamonds", [&](cudaStream_t* on) {
    for (int diamond = 0; diamond < 4; diamond++) {
      add_up<<<1, 512, 0, on[0]>>>(data, own(kChains));
      if (on[1] != on[0]) cudaEventRecord(done[0], on[0]);
      for (int c = 0; c < kChains; c++) {
        if (on[c] != on[0]) cudaStreamWaitEvent(on[c], done[0]);
        burn<5><<<sms / 8, 512, 0, on[c]>>>(own(kChains), own(c), 2000);
        if (on[c] != on[0]) cudaEventRecord(done[c], on[c]), cudaStreamWaitEvent(on[0], done[c]);
      }
    }
  });
  both_ways("memory", [&](cudaStream_t* on) {
    for (int c = 0; c < kChains; c++) stream_through<<<sms / 4, 512, 0, on[c]>>>((float4*)own(c));
  });
  if (cudaError_t error = cudaDeviceSynchronize()) return puts(cudaGetErrorString(error)), 1;
}
