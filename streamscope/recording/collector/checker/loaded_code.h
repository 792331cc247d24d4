#pragma once

#include <functional>
#include <string>

namespace streamscope {

// What the program's executable and libraries do without calling anything that we could stand in for.
// Each names one module by its file, or is empty.
struct SilentUses {
  std::string has_managed_variables;
  std::string reads_cycles;  // since the last look
};

// Calls `count` if there is any. It asks the loader, so no lock of ours may be held.
void look_at_loaded_code(const std::function<void(const SilentUses&)>& count);

}  // namespace streamscope
