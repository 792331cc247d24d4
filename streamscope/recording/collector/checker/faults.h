#pragma once

#include <optional>

#include "region.h"

namespace streamscope {

// Takes over SIGSEGV and SIGTRAP. Those that no guard explains go on to the program's own handlers.
void catch_faults();

// Empty if the memory has gone in a way that we did not see.
std::optional<size_t> hash_if_mapped(const Region& region);

}  // namespace streamscope
