#include "kernel_arguments.h"

namespace streamscope {
namespace {

// A launch may give its arguments packed in one buffer, through a list of keys and values.
const char* packed_arguments(void* const* extra) {
  for (; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) return static_cast<const char*>(extra[1]);
  }
  return nullptr;
}

void add_words(std::string_view bytes, std::vector<uintptr_t>& words) {
  for (; bytes.size() >= sizeof(uintptr_t); bytes.remove_prefix(sizeof(uintptr_t))) {
    memcpy(&words.emplace_back(), bytes.data(), sizeof(uintptr_t));
  }
}

}  // namespace

void KernelArguments::load(void* driver) {
  resolve(driver, "cuFuncGetParamInfo", of_function_);
  resolve(driver, "cuKernelGetParamInfo", of_kernel_);
}

// Layouts are not remembered: once a module is unloaded, its handles may stand for other kernels.
std::vector<std::string_view> KernelArguments::each_of(const CallTraits& traits, const CUpti_CallbackData& data) const {
  if (!readable() || traits.kernel == kNoSlot) return {};
  auto* each = slot<void* const*>(data, traits.arguments);
  const char* packed =
      each || traits.extra == kNoSlot ? nullptr : packed_arguments(slot<void* const*>(data, traits.extra));
  if (!each && !packed) return {};
  auto function = slot<CUfunction>(data, traits.kernel);
  size_t offset, bytes;
  // The runtime passes a CUkernel in place of a CUfunction.
  bool is_function = of_function_(function, 0, &offset, &bytes) == CUDA_SUCCESS;
  auto describe = [&](size_t index) {
    return is_function ? of_function_(function, index, &offset, &bytes)
                       : of_kernel_(reinterpret_cast<CUkernel>(function), index, &offset, &bytes);
  };
  std::vector<std::string_view> found;
  for (size_t index = 0; describe(index) == CUDA_SUCCESS; index++) {
    found.emplace_back(each ? static_cast<const char*>(each[index]) : packed + offset, bytes);
  }
  return found;
}

std::vector<uintptr_t> KernelArguments::pointers(const CallTraits& traits, const CUpti_CallbackData& data) const {
  std::vector<uintptr_t> found;
  for (std::string_view argument : each_of(traits, data)) {
    if (argument.size() == sizeof(uintptr_t)) add_words(argument, found);
  }
  return found;
}

std::vector<uintptr_t> KernelArguments::words_with_tensor_maps(const CallTraits& traits,
                                                               const CUpti_CallbackData& data) const {
  std::vector<uintptr_t> found;
  bool has_room = false;
  for (std::string_view argument : each_of(traits, data)) {
    has_room |= argument.size() >= sizeof(CUtensorMap);
    add_words(argument, found);
  }
  return has_room ? found : std::vector<uintptr_t>{};
}

}  // namespace streamscope
