#pragma once

#include <atomic>

#include "call_traits.h"
#include "cupti_library.h"
#include "spool.h"

namespace streamscope {

bool is_xla_loaded();

// Copies between GPUs and decompressions are traced only once the program may make one. Asked for the former,
// CUPTI 13.0 makes a graph that XLA builds around cuBLAS fail on the GPU.
class RareKinds {
 public:
  RareKinds(const Cupti& cupti, Spool& spool) : cupti_(cupti), spool_(spool) {}

  // Any copy may now be between two GPUs. XLA uses every GPU, but copies between them only by calls that say so.
  void meet_another_device();
  void meet_context(uint32_t id) {
    if (id != first_context_.load(std::memory_order_relaxed) && !met_another_) meet_new_context(id);
  }
  void before_call(const CallTraits& call) {
    if (call.reaches_peers) expects_peers_ = true;
    if (call.makes_work && expects_peers_) enable(peer_copies_);
    if (call.decompresses) enable(decompressions_);
  }
  void disable();

 private:
  struct Kind {
    const CUpti_ActivityKind number;
    const char* const loss;  // if CUPTI refuses it. Null where a GPU may well lack the hardware.
    std::atomic<bool> enabled{false};
  };

  void meet_new_context(uint32_t id);
  void enable(Kind& kind);

  const Cupti& cupti_;
  Spool& spool_;
  Kind peer_copies_{CUPTI_ACTIVITY_KIND_MEMCPY2, "it refused to trace copies between GPUs"};
  Kind decompressions_{CUPTI_ACTIVITY_KIND_MEM_DECOMPRESS, nullptr};
  std::atomic<uint32_t> first_context_{kNoId};
  std::atomic<bool> met_another_{false}, expects_peers_{false};
};

}  // namespace streamscope
