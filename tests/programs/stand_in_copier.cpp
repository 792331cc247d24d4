// A program for the checker over stand_in_cuda.cpp: threads that share guarded pages, and forks meanwhile.
// Each round has one early read and one early free. Given a number of seconds, the threads go on for that
// long, and it exits while they are still at work.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <thread>
#include <vector>

extern "C" int cuInit(unsigned);
extern "C" void driver_call(const char* name, uint64_t* slots, int result);
extern "C" char* pinned_bytes(size_t bytes);
extern "C" void cudaStreamSynchronize(uint64_t stream);

constexpr size_t kSmall = 64, kLarge = 3 * 4096;

void upload(const volatile char* source, size_t bytes, uint64_t stream) {
  uint64_t slots[] = {1, reinterpret_cast<uint64_t>(source), bytes, stream};
  driver_call("cuMemcpyHtoDAsync_v2", slots, 0);
}

void download(volatile char* target, size_t bytes, uint64_t stream) {
  uint64_t slots[] = {reinterpret_cast<uint64_t>(target), 1, bytes, stream};
  driver_call("cuMemcpyDtoHAsync_v2", slots, 0);
}

void copy_rounds(uint64_t stream, int rounds) {
  volatile char *source = pinned_bytes(kSmall), *target = pinned_bytes(kSmall);
  int null = open("/dev/null", O_WRONLY);
  for (int round = 0; round != rounds; round++) {
    source[0] = round;
    upload(source, kSmall, stream);
    download(target, kSmall, stream);
    cudaStreamSynchronize(stream);
    source[1] = target[0];

    char* heap = static_cast<char*>(calloc(kLarge, 1));
    download(heap, kLarge, stream);
    if (round % 2) source[2] = heap[kLarge / 2];
    else if (write(null, heap, kLarge) != kLarge) abort();
    cudaStreamSynchronize(stream);
    upload(heap, kLarge, stream);
    free(heap);
  }
}

int main(int argc, char** argv) {
  atexit([] { usleep(3000); });  // runs after the checker's own
  cuInit(0);
  std::vector<std::thread> threads;
  for (uint64_t stream = 20; stream < 24; stream++) threads.emplace_back(copy_rounds, stream, argc > 1 ? -1 : 200);
  for (int i = 0; i < 5; i++) {
    int status;
    if (fork() == 0) _exit(0);
    if (wait(&status) < 0 || status) abort();
  }
  for (std::thread& thread : threads) argc > 1 ? thread.detach() : thread.join();
  if (argc > 1) usleep(atof(argv[1]) * 1e6);
}
