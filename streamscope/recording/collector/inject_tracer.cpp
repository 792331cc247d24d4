#include "session.h"

namespace streamscope {

// Called by the driver from inside cuInit, so it makes no CUDA call.
STREAMSCOPE_EXPORT int InitializeInjection() {
  guarded([] {
    Session* session = Session::active();
    if (session && !session->options.cupti.empty()) session->tracer.on_driver_start();
  });
  return 1;
}

}  // namespace streamscope
