#pragma once

#include <mutex>
#include <unordered_set>

namespace streamscope {

// Any thread may use it.
template <class Key>
class FirstTimes {
 public:
  bool is_first(Key key) {
    std::lock_guard lock(mutex_);
    return seen_.insert(key).second;
  }

 private:
  std::mutex mutex_;
  std::unordered_set<Key> seen_;
};

}  // namespace streamscope
