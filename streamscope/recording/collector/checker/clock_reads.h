#pragma once

#include <functional>
#include <string_view>

namespace streamscope {

// Allocators and signal handlers read clocks too, so this neither locks nor allocates.
void note_clock_read(const void* caller);

// Calls `count` if the program has read a clock since the last call. NVIDIA's libraries and Python's wait for
// its lock do not count. It asks the loader, so no lock of ours may be held.
void take_clock_reads(const std::function<void()>& count);

// The driver, the runtime and the libraries that read clocks for purposes of their own.
bool is_nvidias(std::string_view file);

// Looks up what note_clock_read cannot.
void prepare_for_clock_reads();

}  // namespace streamscope
