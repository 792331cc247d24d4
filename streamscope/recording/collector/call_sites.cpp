#include "call_sites.h"

#include <cstring>

#include "support.h"

namespace streamscope {
namespace {

std::string real_path(const char* path) {
  std::unique_ptr<char, void (*)(void*)> real(realpath(path, nullptr), free);
  return real ? real.get() : path;
}

bool belongs_to_tracing(const std::string& module) {
  std::string_view name = std::string_view(module).substr(module.rfind('/') + 1);
  for (std::string_view prefix : {"libstreamscope_", "libcupti", "libsanitizer-public", "libcuda.so"}) {
    if (name.substr(0, prefix.size()) == prefix) return true;
  }
  return false;
}

}  // namespace

uint32_t CallSites::site_of_caller(std::vector<NativeStacks::Return>* returns) {
  PythonFrames::Position positions[PythonFrames::kMostFrames];
  size_t python_depth = python_.walk(positions, PythonFrames::kMostFrames);
  // Native addresses, then Python positions, side by side so that they form one key.
  uintptr_t words[NativeStacks::kMostFrames + sizeof positions / (sizeof(uintptr_t))];
  size_t depth = native_.walk(words, python_depth ? &python_ : nullptr, returns);
  memcpy(words + depth, positions, python_depth * sizeof *positions);
  std::string_view key(reinterpret_cast<const char*>(words), depth * sizeof *words + python_depth * sizeof *positions);

  std::lock_guard lock(mutex_);
  if (auto known = sites_.find(key); known != sites_.end()) return known->second;
  Unwritten fresh{new_site(), {words, words + depth}, {}};
  for (size_t i = 0; i < python_depth; i++) fresh.python.push_back(python_.describe(positions[i]));
  sites_[stacks_.emplace_back(key)] = fresh.site;
  return unwritten_.emplace_back(std::move(fresh)).site;
}

void CallSites::write_new() {
  std::vector<Unwritten> fresh;
  {
    std::lock_guard lock(mutex_);
    fresh.swap(unwritten_);
  }
  if (int64_t launches = siteless_.exchange(0)) spool_.note(NoteKind::Siteless, launches);
  learn_addresses(fresh);
  for (const Unwritten& stack : fresh) {
    if (stack.site == 0 && !python_.unknown_version().empty()) {
      spool_.note(NoteKind::Warning, 0,
                  "call sites lack Python lines: the frames of this build of Python " +
                      python_.unknown_version() + " cannot be read (CPython 3.9 to 3.14 with the GIL can)");
    }
    for (uintptr_t address : stack.addresses) {
      Frame frame = native_frames_[address];
      frame.site = stack.site;
      if (frame.module) spool_.append(frame);
    }
    for (const auto& source : stack.python) {
      spool_.append(
          Frame{0, stack.site, spool_.intern(source.function), spool_.intern(source.file), 0, source.line, 0});
    }
  }
}

// A frame with no module is one to leave out.
void CallSites::learn_addresses(const std::vector<Unwritten>& stacks) {
  std::map<uintptr_t, LoadedSymbol> fresh;
  for (const Unwritten& stack : stacks) {
    for (uintptr_t address : stack.addresses) {
      if (!native_frames_.count(address)) fresh.try_emplace(address);
    }
  }
  look_up(fresh);
  std::unordered_map<std::string, std::string> paths;
  for (const auto& [address, symbol] : fresh) {
    Frame& frame = native_frames_[address];
    if (symbol.module.empty()) {
      frame = {address, 0, 0, 0, spool_.intern("[unknown]"), -1, 0};
      continue;
    }
    std::string& path = paths[symbol.module];
    if (path.empty()) path = real_path(symbol.module.c_str());
    if (belongs_to_tracing(path)) continue;
    frame = {symbol.offset, 0, spool_.intern(demangled(symbol.name.c_str())), 0, spool_.intern(path), -1, 0};
  }
}

}  // namespace streamscope
