// Runs a launch loop of tests/programs/cases.cu for each line of input, and prints its milliseconds.
#define main run_once
#include "../../tests/programs/cases.cu"
#undef main

#include <dlfcn.h>

// What streamscope.record() does to a process, around one loop.
void run_in_a_block(const char* name, const char* collector, const char* cupti) {
  void* library = dlopen(collector, RTLD_NOW);
  setenv("STREAMSCOPE_SPOOL", ".", 1);
  setenv("STREAMSCOPE_CUPTI_PATH", cupti, 1);
  setenv("STREAMSCOPE_STAYS_ATTACHED", "1", 1);
  if (!reinterpret_cast<int (*)()>(dlsym(library, "streamscope_start"))()) exit(1);
  run_case(name, 0, 0, "block");
  reinterpret_cast<void (*)()>(dlsym(library, "streamscope_stop"))();
}

// Arguments: LOOP [after-a-block COLLECTOR CUPTI]
int main(int argc, char** argv) {
  launches = 20000;
  synced_launches = 10000;
  setup();
  if (argc == 5) run_in_a_block(argv[1], argv[3], argv[4]);
  for (char line[8]; fgets(line, sizeof line, stdin); fflush(stdout)) {
    OK(cudaDeviceSynchronize());  // a burst that came while it waited ends at its next call
    printf("%.3f ms\n", run_case(argv[1], 0, 0, "measured"));
  }
}
