#pragma once

#include <string>
#include <vector>

#include "cupti_library.h"
#include "device_accesses.h"

namespace streamscope {

// Tells the checker what one driver call does, from its entry to its exit.
class DriverCall {
 public:
  // False if the driver lacks a function that is needed.
  static bool load(void* driver);
  // The runtime's sync that this thread is inside, by which the program knows the driver's.
  static inline thread_local const char* runtime_call = nullptr;

  // `cupti` is null where the Sanitizer API makes the callbacks.
  DriverCall(Checker& checker, const Cupti* cupti, const CallTraits& traits)
      : checker_(checker), cupti_(cupti), traits_(traits) {}
  void enter(const CUpti_CallbackData& data);
  void succeed(const CUpti_CallbackData& data);

 private:
  static constexpr char kGraph[] =
      "the process has a graph that may run host functions, copy host memory or record events";
  static inline HostMemory& host_memory = *new HostMemory;
  static inline auto& graph_orders = *new std::unordered_map<const void*, GraphOrder>;  // under the checker's lock

  static bool load_for_work(void* driver);
  static std::string name_of(const CUpti_CallbackData& data);
  CUstream stream_handle(const CUpti_CallbackData& data) const;
  StreamRef stream(const CUpti_CallbackData& data) const;
  bool capturing(const CUpti_CallbackData& data) const;
  uint32_t context_of(const CUpti_CallbackData& data) const;
  const void* event(const CUpti_CallbackData& data) const { return slot<const void*>(data, traits_.handle); }
  void begin_collecting(const CUpti_CallbackData& data);
  std::optional<DeviceAccesses> collected(const CUpti_CallbackData& data, uint32_t site);
  Ticket issue(Ordering& ordering, Reliances& reliances, StreamRef on, std::optional<DeviceAccesses>& accesses,
               const void* graph = nullptr);
  void finish_work(const CUpti_CallbackData& data);
  void allow_for_ordinary_memory(const CUpti_CallbackData& data);
  void enter_copy(const CUpti_CallbackData& data);
  void finish_copy(const CUpti_CallbackData& data);
  void finish_sync(const CUpti_CallbackData& data);
  void finish_wait();
  void enter_release(const CUpti_CallbackData& data);
  void lose_sight(const std::string& cause);
  void lose_sight_of_order(const std::string& cause);
  void read_timer(const CUpti_CallbackData& data);
  void share(const CUpti_CallbackData& data);
  void warn(const char* text) const { checker_.session.spool.note(NoteKind::Warning, 0, text); }

  // The driver is asked before the lock is taken, since its threads may free memory while holding theirs.
  // Returns false, and runs nothing, while the stream is being captured.
  template <class Body>
  bool on_stream(const CUpti_CallbackData& data, Body&& body) {
    if (capturing(data)) return false;
    StreamRef on = stream(data);
    checker_.update_all(
        [&](Ordering& ordering, Watches& watches, Reliances& reliances) { body(ordering, watches, reliances, on); });
    return true;
  }

  Checker& checker_;
  const Cupti* cupti_;
  const CallTraits& traits_;
  Finished finished_;  // as of the entry: a wait says nothing of what other threads enqueue meanwhile
  std::vector<HostBuffer> buffers_;
  bool copies_to_host_ = false, stages_ = false, from_pinned_ = false;
  std::optional<Footprints::Collection> collection_;
};

}  // namespace streamscope
