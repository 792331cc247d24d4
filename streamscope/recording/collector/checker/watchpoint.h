#pragma once

#include <signal.h>

#include <memory>
#include <vector>

#include "region.h"

namespace streamscope {

// Has the processor raise SIGTRAP when the calling thread touches a few bytes, which no page guard can single out.
class Watchpoint {
 public:
  // Null if they are too many, or the system allows no watchpoints.
  static std::shared_ptr<Watchpoint> over(Span span);
  static bool raised(const siginfo_t& info);
  ~Watchpoint();

 private:
  std::vector<int> events_;
};

}  // namespace streamscope
