#pragma once

#include <cxxabi.h>
#include <dlfcn.h>
#include <pthread.h>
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

// Polls, for what gives no signal. False if the deadline comes first.
template <class Condition>
bool wait_until(int64_t deadline, Condition&& holds) {
  for (const timespec pause{0, 200'000}; !holds(); nanosleep(&pause, nullptr)) {
    if (now_ns() >= deadline) return false;
  }
  return true;
}

// Adds a word to a hash.
inline uint64_t mixed(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15;
  return hash ^ hash >> 32;
}

// Unlike the destructor of a thread_local, it takes no lock of the loader and does not run at exit().
template <void (*action)()>
void when_thread_ends() {
  static pthread_key_t key;
  static const bool made = pthread_key_create(&key, [](void*) { action(); }) == 0;
  if (made) pthread_setspecific(key, &key);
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
