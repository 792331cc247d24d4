#pragma once

#include <cuda.h>

#include <vector>

#include "cupti_library.h"

namespace streamscope {

// Reads what a launch hands to its kernel.
class KernelArguments {
 public:
  void load(void* driver);
  // False with a driver older than CUDA 12.4.
  bool readable() const { return of_function_ && of_kernel_; }
  // Those of a pointer's size. Structs are left out, since their padding often holds a stale address.
  std::vector<uintptr_t> pointers(const CallTraits& traits, const CUpti_CallbackData& data) const;
  // All their words, or none if no argument is large enough to hold a tensor map.
  std::vector<uintptr_t> words_with_tensor_maps(const CallTraits& traits, const CUpti_CallbackData& data) const;

 private:
  std::vector<std::string_view> each_of(const CallTraits& traits, const CUpti_CallbackData& data) const;

  decltype(cuFuncGetParamInfo)* of_function_ = nullptr;
  decltype(cuKernelGetParamInfo)* of_kernel_ = nullptr;
};

}  // namespace streamscope
