#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "native_stacks.h"
#include "python_frames.h"
#include "spool.h"

namespace streamscope {

// Numbers each distinct stack. Source lines are found after the run, from module and offset.
class CallSites {
 public:
  CallSites(Spool& spool, const PythonFrames& python) : spool_(spool), python_(python) {}
  uint32_t site_of_caller();
  // Looking a symbol up can take a millisecond, so the flusher does it and not the caller.
  void write_new();

 private:
  struct Unwritten {
    uint32_t site;
    std::vector<uintptr_t> addresses;
    std::vector<PythonFrames::Source> python;
  };

  const Frame& native_frame(uintptr_t address);

  Spool& spool_;
  const PythonFrames python_;
  NativeStacks native_;
  std::mutex mutex_;
  std::deque<std::string> stacks_;
  std::unordered_map<std::string_view, uint32_t> sites_;
  std::vector<Unwritten> unwritten_;
  std::unordered_map<uintptr_t, Frame> native_frames_;  // only touched while flushing
};

}  // namespace streamscope
