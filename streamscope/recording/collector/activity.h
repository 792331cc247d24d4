#pragma once

#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>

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
  // For a CUPTI that may give a graph's work the id of another call: only announced launches then count.
  void verify_graph_launches() { verifies_graph_launches_ = true; }
  void announce_graph_launch(uint32_t correlation);

 private:
  void read(const CUpti_Activity* record);
  void keep(Work work, uint32_t graph = 0);
  void read_context(uint32_t context, uint32_t device, uint32_t legacy_stream, uint32_t green_sms);
  void read_kernel(const CUpti_ActivityKernel9& kernel);
  void read_device(const CUpti_ActivityDevice5& device);

  const Cupti& cupti_;
  Spool& spool_;
  const Window& window_;
  std::mutex mutex_;
  std::string mangled_;
  std::unordered_map<std::string, TextId> kernel_names_;
  std::atomic<bool> verifies_graph_launches_{false};
  bool unannounced_noted_ = false;
  std::unordered_set<uint32_t> graph_launches_;
  std::unordered_set<uint64_t> streams_;  // each attachment lists them all again
};

}  // namespace streamscope
