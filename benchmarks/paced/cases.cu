// Runs a launch loop of tests/programs/cases.cu for each line of input, and prints its milliseconds.
#define main run_once
#include "../../tests/programs/cases.cu"
#undef main

int main(int, char** argv) {
  launches = 20000;
  synced_launches = 10000;
  setup();
  for (char line[8]; fgets(line, sizeof line, stdin); fflush(stdout)) {
    printf("%.3f ms\n", run_case(argv[1], 0, 0, "measured"));
  }
}
