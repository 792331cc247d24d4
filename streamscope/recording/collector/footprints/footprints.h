#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <unordered_map>

#include "allocations.h"
#include "machine_code.h"
#include "mark_table.h"
#include "sanitizer_library.h"
#include "session.h"

namespace streamscope {

// Learns from the Sanitizer API which memory each piece of work reads and writes.
class Footprints {
 public:
  // What the checker must know at once, since no call of the program's need go with it.
  struct Listener {
    std::function<void(Span)> allocated;
    std::function<void()> unseen_work;
  };

  // The work of one driver call, from its entry to its exit. Launches take turns, since they share the table.
  class Collection {
   public:
    Collection(Footprints& footprints, CUcontext context, bool launches);
    ~Collection() { current_ = nullptr; }
    // Waits for the kernels, which are on `stream`.
    std::vector<Piece> finish(CUstream stream);

   private:
    friend Footprints;
    static inline thread_local Collection* current_ = nullptr;
    Footprints& footprints_;
    CUcontext context_;
    std::unique_lock<std::mutex> turn_;
    MarkTable* table_ = nullptr;
    bool marked_ = false;
    std::vector<Piece> pieces_;
  };

  Footprints(Session& session, const Sanitizer& sanitizer, Listener listener)
      : session_(session), sanitizer_(sanitizer), listener_(std::move(listener)) {}
  void on_callback(Sanitizer_CallbackDomain domain, Sanitizer_CallbackId id, const void* data);
  // From now on a kernel is taken to touch anything, and is not waited for.
  void stop(const std::string& cause);
  bool stopped() const { return stopped_; }
  // A host function may wait for the thread that would be waiting for it.
  void expect_host_functions() { has_host_functions_ = true; }

  Allocations allocations;

 private:
  struct Context {
    CUdevice device;
    const DeviceCode* code = nullptr;  // once its patches are loaded
    std::optional<MarkTable> table = {};
  };

  void on_resource(Sanitizer_CallbackId id, const void* data);
  void on_memory(Sanitizer_CallbackId id, const Sanitizer_ResourceMemoryData& data);
  void on_node(const Sanitizer_GraphNodeLaunchData& data);
  void patch(const Sanitizer_ResourceModuleData& data);
  MarkTable* table_of(CUcontext context);
  Piece kernel(const Sanitizer_LaunchData& data, bool in_graph);
  Piece copy(const Sanitizer_MemcpyData& data) const;
  Piece memset(const Sanitizer_MemsetData& data) const;
  void add_rows(Footprint& footprint, Region region, Mode mode) const;

  Session& session_;
  const Sanitizer sanitizer_;
  const Listener listener_;
  std::atomic<bool> stopped_{false}, has_host_functions_{false};
  std::mutex turns_, patching_, mutex_;  // the last is never held over a call to the driver
  std::unordered_map<CUcontext, Context> contexts_;
  std::unordered_map<CUmodule, MachineCode> modules_;  // those that are patched
};

}  // namespace streamscope
