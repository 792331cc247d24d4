#pragma once

#include <mutex>
#include <string>
#include <unordered_map>

#include "cupti_library.h"
#include "spool.h"
#include "window.h"

namespace streamscope {

// Turns CUPTI's activity records into ours. It reads only the 12.8 prefix of each, which later
// versions keep.
class Activity {
 public:
  Activity(const Cupti& cupti, Spool& spool, const Window& window)
      : cupti_(cupti), spool_(spool), window_(window) {}
  void read_buffer(uint8_t* buffer, size_t valid_bytes);

 private:
  void read(const CUpti_Activity* record);
  void keep(const Work& work);
  void read_kernel(const CUpti_ActivityKernel9& kernel);
  void read_device(const CUpti_ActivityDevice5& device);

  const Cupti& cupti_;
  Spool& spool_;
  const Window& window_;
  std::mutex mutex_;
  std::string mangled_;
  std::unordered_map<std::string, TextId> kernel_names_;
};

}  // namespace streamscope
