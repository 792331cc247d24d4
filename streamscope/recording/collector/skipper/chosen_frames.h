#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "native_stacks.h"
#include "python_frames.h"

namespace streamscope {

// The frames that the user's sites stand for, as recording/skipping.py lists them: one a line, as
// "native OFFSET MODULE" or "python LINE FILE".
class ChosenFrames {
 public:
  explicit ChosenFrames(const std::string& listing);
  // Whether one of them is on the calling thread's stack. Each distinct stack is searched once.
  bool on_stack();

  struct Place {
    uintptr_t number;
    std::string path;
  };

 private:
  bool has_address(uintptr_t address) const;
  bool has_position(const PythonFrames::Position& position) const;

  std::vector<Place> offsets_, lines_;
  const PythonFrames python_;
  NativeStacks native_;
  std::mutex mutex_;
  std::deque<std::string> stacks_;
  std::unordered_map<std::string_view, bool> decided_;
};

}  // namespace streamscope
