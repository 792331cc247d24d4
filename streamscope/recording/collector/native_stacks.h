#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "python_frames.h"

namespace streamscope {

// Finds the calling thread's native stack.
//
// Unwinding through the driver and CUPTI takes several microseconds, as long as the sync that it
// describes. So each stack is unwound once, noting where its return addresses lie. A later call from
// the same stack depth that finds them all in place is on the same stack.
class NativeStacks {
 public:
  static constexpr size_t kMostFrames = 96;

  // Writes the address of each frame's call instruction, innermost first, and returns their number.
  // Given `python`, it stops at the interpreter.
  size_t walk(uintptr_t* addresses, const PythonFrames* python);

  struct Return {
    const uintptr_t* slot;
    uintptr_t address;
  };
  struct Known {
    std::vector<Return> returns;
    const PythonFrames* python;
  };

 private:
  std::mutex mutex_;
  std::unordered_map<const void*, std::vector<Known>> known_at_depth_;
};

}  // namespace streamscope
