// Reads a cubin, and prints for each kernel named on the command line the ways in which it reaches memory unseen.
#include <iostream>
#include <iterator>

#include "footprints/machine_code.h"

int main(int argc, char** argv) {
  streamscope::MachineCode code(std::string(std::istreambuf_iterator<char>(std::cin), {}));
  for (int i = 1; i < argc; i++) {
    streamscope::Unseen unseen = code.unseen_in(argv[i]);
    std::cout << (unseen.anything      ? "anything"
                  : unseen.tensor_maps ? "tensor_maps"
                  : unseen.constants   ? "constants"
                                       : "none")
              << '\n';
  }
}
