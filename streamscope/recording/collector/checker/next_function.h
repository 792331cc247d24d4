#pragma once

#include <dlfcn.h>

#include <atomic>

// The definition that ours hides. There is no guarded static here: it may be called before any constructor.
#define NEXT_FUNCTION(name)                                              \
  ([] {                                                                  \
    static std::atomic<void*> found{nullptr};                            \
    if (!found) found = dlsym(RTLD_NEXT, #name);                         \
    return reinterpret_cast<decltype(&::name)>(found.load());            \
  }())
