#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

namespace streamscope {

// The ways in which a kernel reaches memory that no patch sees.
struct Unseen {
  bool constants = false, tensor_maps = false;
  bool anything = false;  // textures, surfaces, bulk copies, maps that are no argument, or unreadable code
};

// Finds those in a module's cubin.
class MachineCode {
 public:
  explicit MachineCode(std::string_view cubin);
  Unseen unseen_in(const std::string& kernel) const;

 private:
  std::unordered_map<std::string, Unseen> kernels_;
  Unseen shared_;  // of the functions that any kernel may call
};

}  // namespace streamscope
