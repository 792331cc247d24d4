// A program for stand_in_cuda.cpp: NVTX of each kind, threads, and forks while the threads launch.
// Given a number of seconds, it goes on for that long, and exits while its threads are still at work.
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <initializer_list>
#include <thread>

extern "C" int cuInit(unsigned);
extern "C" void launch(uint64_t stream, int64_t duration_ns);
extern "C" void cudaStreamSynchronize(uint64_t stream);

namespace thrust {
__attribute__((always_inline)) inline void gather(uint64_t stream) {
  launch(stream, 1000);
  cudaStreamSynchronize(stream);
}
}  // namespace thrust

void work(uint64_t stream) {
  nvtxRangePushW(L"w\u00f6rk");
  for (int i = 0; i < 2500; i++) {
    thrust::gather(stream);  // the site
    if (i % 5 == 0) thrust::gather(stream);  // another at the same depth
  }
  nvtxRangePop();
}

[[noreturn]] void serve(uint64_t stream) {
  void* collector = dlopen(getenv("STREAMSCOPE_COLLECTOR"), RTLD_NOW);
  auto begin = reinterpret_cast<uint64_t (*)(const char*, uint64_t*, int)>(
      dlsym(collector, "streamscope_stage_begin"));
  auto end = reinterpret_cast<void (*)(uint64_t)>(dlsym(collector, "streamscope_stage_end"));
  for (;; usleep(200)) {
    uint64_t stage = begin("request", &stream, 1);
    thrust::gather(stream);
    end(stage);
  }
}

int main(int argc, char** argv) {
  nvtxRangeId_t whole = nvtxRangeStartA("before CUDA");
  cuInit(0);
  nvtxDomainHandle_t library = nvtxDomainCreateA("library");
  nvtxEventAttributes_t event = {};
  event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  event.message.registered = nvtxDomainRegisterStringA(library, "registered");
  nvtxRangePushA("outer");
  nvtxDomainRangePushEx(library, &event);
  nvtxRangePop();
  std::thread first(work, 1), second(work, 2);
  for (int i = 0; i < 10; i++) {
    if (fork() == 0) exit(0);
    wait(nullptr);
  }
  first.join();
  second.join();
  nvtxDomainRangePop(library);
  std::thread(nvtxRangeEnd, whole).join();
  if (argc == 1) return 0;
  for (uint64_t stream : {3, 4}) std::thread(serve, stream).detach();
  usleep(atof(argv[1]) * 1e6);
}
