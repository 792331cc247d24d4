#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "driver.h"
#include "spool.h"

namespace streamscope {

// Times stages with CUDA events. The stage's thread only records them; the flusher reads them later.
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
  struct Timing {
    CUcontext context;
    CUstream stream;
    CUevent start, end;
    int64_t recorded_at;
  };
  struct Stage {
    uint64_t range;
    std::vector<Timing> timings;
  };
  // Events give only differences, as floats, so each context's are measured from a recent one.
  struct Clock {
    CUevent reference;
    int64_t reference_ns;
  };

  bool driver_ready();
  CUevent record(CUcontext context, CUstream stream);
  bool has_fired(const Stage& stage) const;
  void write(const Stage& stage);
  void recycle(CUcontext context, CUevent event);

  Spool& spool_;
  Driver driver_{};
  std::atomic<bool> loaded_{false}, finished_{false};
  std::mutex mutex_;
  std::unordered_map<uint64_t, std::vector<Timing>> open_;
  std::vector<Stage> ended_;
  std::unordered_map<CUcontext, std::vector<CUevent>> spare_events_;
  std::mutex collecting_;
  std::vector<Stage> waiting_;
  std::unordered_map<CUcontext, Clock> clocks_;
};

}  // namespace streamscope
