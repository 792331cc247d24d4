#pragma once

#include <sys/prctl.h>

namespace streamscope {

constexpr char kOwnThreadName[] = "[streamscope]";

// Whether each of the program's other threads sleeps until one of them wakes it. None can then launch, for as long
// as the caller wakes none. The driver's threads and ours do not count. False where the system does not tell.
bool other_threads_sleep();

// Threads that are started meanwhile, such as CUPTI's, inherit our name and so count as ours.
class UnderOwnName {
 public:
  UnderOwnName() { prctl(PR_GET_NAME, before_), prctl(PR_SET_NAME, kOwnThreadName); }
  ~UnderOwnName() { prctl(PR_SET_NAME, before_); }

 private:
  char before_[17] = {};
};

}  // namespace streamscope
