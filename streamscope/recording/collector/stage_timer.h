#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "driver.h"
#include "spool.h"

namespace streamscope {

// Times stages with CUDA events. The stage's thread only records them; the flusher reads them later.
//
// A stage lasts from its first event to its last. Recording one costs as much as a launch, so those that
// can be neither are left out, and the host's clock ends a stage whose streams are idle at both its ends.
class StageTimer {
 public:
  explicit StageTimer(Spool& spool) : spool_(spool) {}
  void begin(uint64_t range, const CUstream* streams, size_t count);
  void end(uint64_t range);
  // Writes the stages whose events have fired.
  void collect();
  // Waits a while for the rest. No driver call follows, since the driver may be shutting down.
  void finish();

 private:
  struct Mark {
    CUcontext context;
    CUevent event;
    int64_t recorded_at;
    int64_t lasts_ns;  // by the host's clock
  };
  struct Stage {
    uint64_t range;
    std::vector<CUstream> streams;
    std::vector<Mark> marks;
    std::optional<size_t> prompt_mark;  // the last of those at its start that fire at once
  };
  // Events give only differences, as floats, so each context's are measured from a recent one.
  struct Clock {
    Mark reference;
    int64_t reference_ns;
  };

  bool driver_ready();
  bool mark_starts(Stage& stage);
  bool mark_ends(Stage& stage);
  bool mark(Stage& stage, CUstream stream);
  CUcontext context_of(CUstream stream) const;
  bool takes_events(CUstream stream) const;
  bool fires_at_once(CUstream stream) const;
  bool has_fired(const Stage& stage) const;
  void write(const Stage& stage);
  void recycle(const Mark& mark);
  void discard(const Stage& stage);

  Spool& spool_;
  Driver driver_{};
  std::atomic<bool> loaded_{false}, finished_{false};
  std::mutex mutex_;
  std::unordered_map<uint64_t, Stage> open_;
  std::vector<Stage> ended_;
  std::unordered_map<CUcontext, std::vector<CUevent>> spare_events_;
  std::mutex collecting_;
  std::vector<Stage> waiting_;
  std::unordered_map<CUcontext, Clock> clocks_;
};

}  // namespace streamscope
