#pragma once

#include <cxxabi.h>
#include <dlfcn.h>
#include <time.h>

#include <cstdint>
#include <cstdlib>
#include <exception>
#include <memory>
#include <string>

#define STREAMSCOPE_EXPORT extern "C" __attribute__((visibility("default")))

namespace streamscope {

inline int64_t now_ns() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000LL + time.tv_nsec;
}

template <class Function>
bool resolve(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

inline std::string demangled(const char* name) {
  if (name[0] != '_' || name[1] != 'Z') return name;  // "f" alone would come back as "float"
  std::unique_ptr<char, void (*)(void*)> plain(abi::__cxa_demangle(name, nullptr, nullptr, nullptr), free);
  return plain ? plain.get() : name;
}

void count_failure() noexcept;

// No exception may reach the host. What is lost that way is reported as dropped.
template <class Body>
void guarded(Body&& body) {
  try {
    body();
  } catch (const std::exception&) {
    count_failure();
  }
}

}  // namespace streamscope
