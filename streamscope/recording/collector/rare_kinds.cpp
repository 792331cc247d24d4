#include "rare_kinds.h"

#include <cstring>

#include "loaded_symbols.h"

namespace streamscope {

bool is_xla_loaded() {
  auto is_xla = [](dl_phdr_info* module, size_t, void*) -> int { return !!strstr(module->dlpi_name, "xla_cuda"); };
  return each_module(is_xla, nullptr);
}

void RareKinds::meet_another_device() {
  if (!is_xla_loaded()) expects_peers_ = true;
  met_another_ = true;
}

void RareKinds::meet_new_context(uint32_t id) {
  if (uint32_t first = kNoId; !first_context_.compare_exchange_strong(first, id) && first != id) meet_another_device();
}

// Two threads may both do it, but neither goes on before it is done.
void RareKinds::enable(Kind& kind) {
  if (kind.enabled) return;
  CUptiResult result = cupti_.enable(kind.number);
  if (result != CUPTI_SUCCESS && kind.loss) spool_.note(NoteKind::CuptiStopped, result, kind.loss);
  kind.enabled = true;
}

void RareKinds::disable() {
  for (Kind* kind : {&peer_copies_, &decompressions_}) {
    if (kind->enabled.exchange(false)) cupti_.disable(kind->number);
  }
}

}  // namespace streamscope
