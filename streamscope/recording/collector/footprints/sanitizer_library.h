#pragma once

#include <sanitizer_callbacks.h>

#include "support.h"

namespace streamscope {

// The functions of NVIDIA's Sanitizer API that we use. Its 12.8 structs are a prefix of the later ones.
struct Sanitizer {
  decltype(sanitizerSubscribe)* subscribe;
  decltype(sanitizerEnableDomain)* enable_domain;
  decltype(sanitizerAddPatches)* add_patches;
  decltype(sanitizerPatchInstructions)* patch_instructions;
  decltype(sanitizerPatchModule)* patch_module;
  decltype(sanitizerSetLaunchCallbackData)* set_launch_data;

  bool load(void* library) {
    return library && resolve(library, "sanitizerSubscribe", subscribe) &&
           resolve(library, "sanitizerEnableDomain", enable_domain) &&
           resolve(library, "sanitizerAddPatches", add_patches) &&
           resolve(library, "sanitizerPatchInstructions", patch_instructions) &&
           resolve(library, "sanitizerPatchModule", patch_module) &&
           resolve(library, "sanitizerSetLaunchCallbackData", set_launch_data);
  }
};

}  // namespace streamscope
