#pragma once

#include <cuda.h>

namespace streamscope {

using Synchronize = CUresult (*)(CUstream);

// What a program calls in place of the driver's stream sync, if the library was preloaded.
CUresult synchronize_unless_skipped(Synchronize synchronize, CUstream stream);

}  // namespace streamscope
