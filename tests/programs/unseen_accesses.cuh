// A kernel for each way of reaching memory that no patch sees. It is only compiled.
struct alignas(64) Map { char bytes[128]; };
__constant__ int table[16];
extern "C" {
__global__ void plain(float* a, const float* b, int* n) { __shared__ float s[64]; s[threadIdx.x] = __ldg(b + threadIdx.x); __syncthreads(); a[threadIdx.x] = __sinf(s[63 - threadIdx.x]); atomicAdd(n, __shfl_xor_sync(~0u, *n, 1)); }
__global__ void constant(int* a) { a[threadIdx.x] = table[threadIdx.x]; }
__global__ void texture_fetch(float* a, cudaTextureObject_t t) { *a = tex1Dfetch<float>(t, threadIdx.x); }
__global__ void texture_sample(float* a, cudaTextureObject_t t) { *a = tex2D<float>(t, *a, a[1]); }
__global__ void texture_gather(float4* a, cudaTextureObject_t t) { *a = tex2Dgather<float4>(t, a->x, a->y); }
__global__ void texture_gradient(float* a, cudaTextureObject_t t) { *a = tex2DGrad<float>(t, *a, a[1], {a[2], a[3]}, {a[4], a[5]}); }
__global__ void texture_of_each(float* a, cudaTextureObject_t* t) { *a = tex2D<float>(t[threadIdx.x], *a, a[1]); }
__global__ void surface_read(float* a, cudaSurfaceObject_t s) { *a = surf2Dread<float>(s, 4, 4); }
__global__ void surface_write(cudaSurfaceObject_t s) { surf2Dwrite(1.f, s, 4, 4); }
#if __CUDA_ARCH__ >= 900
__global__ void tensor_load(const __grid_constant__ Map m) { asm volatile("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%0, {0}], [%1];" :: "l"(&m), "r"(threadIdx.x)); }
__global__ void tensor_store(const __grid_constant__ Map m) { asm volatile("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {0}], [%1];" :: "l"(&m), "r"(threadIdx.x)); }
__global__ void tensor_reduce(const __grid_constant__ Map m) { asm volatile("cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group [%0, {0}], [%1];" :: "l"(&m), "r"(threadIdx.x)); }
__global__ void plain_prefetch(char* m) { asm volatile("prefetch.tensormap [%0];" :: "l"(m)); }
__global__ void map_in_memory(char* m) { asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" :: "l"(m)); }
__global__ void bulk_load(float* a) { asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%0], 64, [%1];" :: "l"(a), "r"(threadIdx.x)); }
__global__ void bulk_store(float* a) { asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 64;" :: "l"(a), "r"(threadIdx.x)); }
__global__ void bulk_reduce(float* a) { asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%0], [%1], 64;" :: "l"(a), "r"(threadIdx.x)); }
#endif
}
