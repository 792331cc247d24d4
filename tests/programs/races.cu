// Two accesses with one sync between them. Usage: races CASE,CASE... [without], where `without` leaves that sync out.
// In each case the comments mark the first access, the sync and the second.
#include <cooperative_groups.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstring>
#include <string>
#include <thread>

constexpr int kCount = 100'003, kBytes = kCount * sizeof(int), kHalf = kCount / 2;
#define EACH(first, end, step) for (int i = first + threadIdx.x * step; i < end; i += blockDim.x * step)
#define CASE(text) if (name == text)

__constant__ int factor;
template <class Value>
__global__ void fill(Value* out, int first = 0, int end = kCount, int step = 1) { EACH(first, end, step) out[i] = 7; }
__global__ void copy(const int* in, int* out) { EACH(0, kCount, 1) out[i] = in[i]; }
__global__ void count(int* bins) { EACH(0, kCount, 1) atomicAdd(bins + i % 64, 1); }
__global__ void fill_through(int* const* table) { EACH(0, kCount, 1) table[0][i] = 7; }
__global__ void sum_three(const int4* in, int* out) { EACH(0, kCount / 4, 1) { int4 v = in[i]; out[i] = v.x + v.y + v.z; } }
__global__ void scale(int* out) { EACH(0, kCount, 1) out[i] = factor; }
__global__ void sample(cudaTextureObject_t texture, int* out) { EACH(0, kCount, 1) out[i] = tex1Dfetch<int>(texture, i); }
__global__ void fill_together(int* out) { cooperative_groups::this_grid().sync(); EACH(0, kCount, 1) out[i] = 7; }
__global__ void stage(const int* in, int* out) {
  __shared__ int staged[64];
  auto place = static_cast<unsigned>(__cvta_generic_to_shared(staged + threadIdx.x));
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.wait_all;" ::"r"(place), "l"(in + threadIdx.x) : "memory");
  out[threadIdx.x] = staged[threadIdx.x];
}

cudaStream_t a, b;
bool with;
volatile int seen;
__global__ void make(int** table);
int* allocated() {
  int* memory;
  cudaMalloc(&memory, kBytes);  // the allocation
  cudaMemset(memory, 0, kBytes);
  return memory;
}

template <class Body>
cudaGraphExec_t captured(Body body) {
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  cudaStreamBeginCapture(a, cudaStreamCaptureModeGlobal);
  body();
  cudaStreamEndCapture(a, &graph);
  cudaGraphInstantiate(&ready, graph);
  cudaGraphDestroy(graph);
  return ready;
}

void run(const std::string& name) {
  int *x = allocated(), *y = allocated(), *pinned, *managed = nullptr, **table;
  cudaMallocHost(&pinned, kBytes);
  if (name.rfind("managed", 0) == 0) cudaMallocManaged(&managed, kBytes);
  cudaMalloc(&table, sizeof x);
  cudaMemcpy(table, &x, sizeof x, cudaMemcpyHostToDevice);
  cudaEvent_t event;
  cudaEventCreate(&event);
  cudaDeviceSynchronize();
  CASE("kernels") {
    fill<<<1, 256, 0, a>>>(x);  // first of kernels
    if (with) cudaStreamSynchronize(a);  // sync of kernels
    copy<<<1, 256, 0, b>>>(x, y);  // second of kernels
  }
  CASE("behind_a_pointer") {
    fill_through<<<1, 256, 0, a>>>(table);  // first of behind_a_pointer
    if (with) cudaStreamSynchronize(a);  // sync of behind_a_pointer
    copy<<<1, 256, 0, b>>>(x, y);  // second of behind_a_pointer
  }
  CASE("one_byte") {
    fill<<<1, 256, 0, a>>>(reinterpret_cast<char*>(x), 0, 1002);  // first of one_byte
    if (with) cudaStreamSynchronize(a);  // sync of one_byte
    cudaMemsetAsync(reinterpret_cast<char*>(x) + 1001, 0, 999, b);  // second of one_byte
  }
  CASE("strides") {
    fill<<<1, 256, 0, a>>>(x, 0, kCount, 7);  // first of strides
    if (with) cudaStreamSynchronize(a);  // sync of strides
    fill<<<1, 256, 0, b>>>(x, 1, kCount, 11);  // second of strides
  }
  CASE("async_copy") {
    stage<<<1, 64, 0, a>>>(x, y);  // first of async_copy
    if (with) cudaStreamSynchronize(a);  // sync of async_copy
    fill<<<1, 256, 0, b>>>(x);  // second of async_copy
  }
  CASE("atomic_and_read") {
    count<<<1, 256, 0, a>>>(x);  // first of atomic_and_read
    if (with) cudaStreamSynchronize(a);  // sync of atomic_and_read
    cudaMemcpyAsync(y, x, 64, cudaMemcpyDeviceToDevice, b);  // second of atomic_and_read
  }
  CASE("rows") {
    cudaMemset2DAsync(x, 512, 1, 100, 20, a);  // first of rows
    if (with) cudaStreamSynchronize(a);  // sync of rows
    cudaMemcpy2DAsync(y, 256, x + 24, 512, 8, 20, cudaMemcpyDeviceToDevice, b);  // second of rows
  }
  CASE("mapped") {
    fill<<<1, 256, 0, a>>>(pinned);  // first of mapped
    if (with) cudaStreamSynchronize(a);  // sync of mapped
    seen = pinned[5000];  // second of mapped
  }
  CASE("mapped_source") {
    copy<<<1, 256, 0, a>>>(pinned, y);  // first of mapped_source
    if (with) cudaStreamSynchronize(a);  // sync of mapped_source
    *static_cast<volatile int*>(pinned + 5000) = 1;  // second of mapped_source
  }
  CASE("managed") {
    fill<<<1, 256, 0, a>>>(managed);  // first of managed
    if (with) cudaStreamSynchronize(a);  // sync of managed
    seen = managed[5000];  // second of managed
  }
  CASE("graph") {
    cudaGraphExec_t graph = captured([&] { cudaMemsetAsync(y, 0, 64, a), fill<<<1, 256, 0, a>>>(x); });
    for (int i = 0; i < 3; i++) cudaGraphLaunch(graph, a);  // first of graph
    if (with) cudaStreamSynchronize(a);  // sync of graph
    cudaMemcpyAsync(pinned, x, kBytes, cudaMemcpyDeviceToHost, b);  // second of graph
  }
  CASE("graph_to_host") {
    cudaGraphExec_t graph = captured([&] { cudaMemcpyAsync(pinned, x, kBytes, cudaMemcpyDeviceToHost, a); });
    cudaGraphLaunch(graph, a);  // first of graph_to_host
    if (with) cudaStreamSynchronize(a);  // sync of graph_to_host
    seen = pinned[5000];  // second of graph_to_host
  }
  CASE("within_a_graph") {
    cudaGraphExec_t graph = captured([&] {
      if (!with) cudaEventRecord(event, a);
      fill<<<1, 256, 0, a>>>(x);
      if (with) cudaEventRecord(event, a);
      cudaMemsetAsync(table, 0, 8, a);
      cudaStreamWaitEvent(b, event);
      copy<<<1, 256, 0, b>>>(x, y);
      cudaEventRecord(event, b);
      cudaStreamWaitEvent(a, event);
    });
    cudaGraphLaunch(graph, a);  // both of within_a_graph
  }
  CASE("threads") {
    fill<<<1, 256, 0, cudaStreamPerThread>>>(x);  // first of threads
    if (with) cudaStreamSynchronize(cudaStreamPerThread);  // sync of threads
    std::thread([&] { copy<<<1, 256, 0, cudaStreamPerThread>>>(x, y), seen = 0; }).join();  // second of threads
  }
  CASE("pool") {
    int* pooled;
    cudaMallocAsync(&pooled, kBytes, a);
    fill<<<1, 256, 0, a>>>(pooled);
    cudaEventRecord(event, a), cudaStreamWaitEvent(b, event);
    copy<<<1, 256, 0, b>>>(pooled, y);  // first of pool
    if (with) cudaStreamSynchronize(b);  // sync of pool
    cudaFreeAsync(pooled, a);  // second of pool
  }
  // No race, with the sync or without it.
  CASE("halves") {
    fill<<<1, 256, 0, a>>>(x, 0, kHalf);
    if (with) cudaStreamSynchronize(a);  // sync of halves
    fill<<<1, 256, 0, b>>>(x, kHalf);
  }
  CASE("interleaved") {
    fill<<<1, 256, 0, a>>>(reinterpret_cast<char*>(x), 0, kBytes, 2);
    if (with) cudaStreamSynchronize(a);  // sync of interleaved
    fill<<<1, 256, 0, b>>>(reinterpret_cast<char*>(x), 1, kBytes, 2);
  }
  CASE("fields") {
    sum_three<<<1, 256, 0, a>>>(reinterpret_cast<int4*>(x), y);
    if (with) cudaStreamSynchronize(a);  // sync of fields
    fill<<<1, 256, 0, b>>>(x, 3, kCount, 4);
  }
  CASE("columns") {
    cudaMemset2DAsync(x, 512, 1, 100, 20, a);
    if (with) cudaStreamSynchronize(a);  // sync of columns
    cudaMemcpy2DAsync(y, 256, x + 25, 512, 8, 20, cudaMemcpyDeviceToDevice, b);
  }
  CASE("managed_elsewhere") {
    fill<<<1, 256, 0, a>>>(managed, 0, kHalf);
    if (with) cudaStreamSynchronize(a);  // sync of managed_elsewhere
    managed[kHalf + 1] = 1;
    cudaMemPrefetchAsync(managed, kBytes, {cudaMemLocationTypeDevice, 0}, 0, a);
    cudaMemcpyAsync(y, managed, 64, cudaMemcpyDefault, a);
  }
  CASE("cooperative") {
    void *first[] = {&x}, *second[] = {&y};
    cudaLaunchCooperativeKernel(fill_together, 4, 256, first, 0, a);
    if (with) cudaStreamSynchronize(a);  // sync of cooperative
    cudaLaunchCooperativeKernel(fill_together, 4, 256, second, 0, b);
  }
  // No race can be proven, nor can the sync be cleared.
  CASE("atomics") {
    count<<<1, 256, 0, a>>>(x);
    if (with) cudaStreamSynchronize(a);  // sync of atomics
    count<<<1, 256, 0, b>>>(x);
  }
  CASE("constant") {
    cudaMemcpyToSymbolAsync(factor, x, sizeof(int), 0, cudaMemcpyDeviceToDevice, a);
    if (with) cudaStreamSynchronize(a);  // sync of constant
    scale<<<1, 256, 0, b>>>(y);
  }
  CASE("texture") {
    cudaResourceDesc source{cudaResourceTypeLinear};
    source.res.linear = {x, cudaCreateChannelDesc<int>(), kBytes};
    cudaTextureDesc way{};
    cudaTextureObject_t texture;
    cudaCreateTextureObject(&texture, &source, &way, nullptr);
    fill<<<1, 256, 0, a>>>(x);
    if (with) cudaStreamSynchronize(a);  // sync of texture
    sample<<<1, 256, 0, b>>>(texture, y);
  }
  CASE("small_destination") {
    volatile long value = 0;
    cudaMemcpyAsync(const_cast<long*>(&value), x, sizeof value, cudaMemcpyDeviceToHost, a);  // first of small_destination
    if (with) cudaStreamSynchronize(a);  // sync of small_destination
    seen = value;  // second of small_destination
    cudaStreamSynchronize(a);
  }
  // More that is no race.
  if (name == "graph_on_two_streams") {
    cudaGraphExec_t graph = captured([&] { fill<<<1, 256, 0, a>>>(x); });
    cudaGraphLaunch(graph, a), cudaGraphLaunch(graph, b);
  }
  if (name == "pinned_memset") {
    cudaMemset(pinned, 0, kBytes);
    cudaMemcpyAsync(x, pinned, kBytes, cudaMemcpyHostToDevice, a);
  }
  if (name == "managed_holds_a_pointer") {
    fill<<<1, 256, 0, a>>>(managed, 100, 101);
    cudaStreamSynchronize(a);
    cudaMallocManaged(reinterpret_cast<int**>(managed), 64);
  }
  if (name == "heap") {
    make<<<1, 1, 0, a>>>(table);
    if (with) cudaStreamSynchronize(a);
    fill_through<<<1, 256, 0, a>>>(table);
    if (with) cudaStreamSynchronize(a);  // sync of heap
    fill_through<<<1, 256, 0, b>>>(table);
  }
}

__global__ void make(int** table) { *table = new int[kCount]; }

int main(int argc, char** argv) {
  cudaStreamCreateWithFlags(&a, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&b, cudaStreamNonBlocking);
  with = argc < 3;
  for (char *names = argv[1], *name; (name = strsep(&names, ","));) {
    run(name);
    cudaError_t error = cudaGetLastError();
    if (error || (error = cudaDeviceSynchronize())) return fprintf(stderr, "%s: %s\n", name, cudaGetErrorString(error));
  }
}
