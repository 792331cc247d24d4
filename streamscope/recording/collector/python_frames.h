#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace streamscope {

// Reads the calling thread's own Python frames without the GIL, which can deadlock inside a CUDA call.
// That is safe because those frames cannot change while their thread is in here, and each keeps its
// code object alive.
class PythonFrames {
 public:
  struct Position {
    const char* code;
    const char* file;  // tells apart code objects that reuse one address
    intptr_t instruction;
  };
  struct Source {
    std::string function, file;
    int line;
  };
  struct Layout;

  PythonFrames();
  // Set when the process runs a Python whose frames we cannot read.
  const std::string& unknown_version() const { return unknown_version_; }
  // Innermost first. Returns how many were found.
  size_t walk(Position* positions, size_t most) const;
  Source describe(const Position& position) const;
  bool in_interpreter(uintptr_t address) const { return address >= code_begin_ && address < code_end_; }

 private:
  std::string text_of(const char* object) const;

  const Layout* layout_ = nullptr;
  std::string unknown_version_;
  int (*is_initialised_)() = nullptr;
  const char* (*thread_state_)() = nullptr;
  int (*line_at_)(const char*, int) = nullptr;
  const void* code_type_ = nullptr;
  uintptr_t code_begin_ = 0, code_end_ = 0;
};

}  // namespace streamscope
