#include "call_sites.h"

#include <link.h>

#include <cstring>

#include "support.h"

namespace streamscope {
namespace {

constexpr size_t kMostPythonFrames = 64;

std::string real_path(const char* path) {
  std::unique_ptr<char, void (*)(void*)> real(realpath(path, nullptr), free);
  return real ? real.get() : path;
}

bool belongs_to_tracing(const std::string& module) {
  std::string_view name = std::string_view(module).substr(module.rfind('/') + 1);
  for (std::string_view prefix : {"libstreamscope_", "libcupti", "libcuda.so"}) {
    if (name.substr(0, prefix.size()) == prefix) return true;
  }
  return false;
}

}  // namespace

uint32_t CallSites::site_of_caller() {
  PythonFrames::Position positions[kMostPythonFrames];
  size_t python_depth = python_.walk(positions, kMostPythonFrames);
  // Native addresses, then Python positions, side by side so that they form one key.
  uintptr_t words[NativeStacks::kMostFrames + sizeof positions / (sizeof(uintptr_t))];
  size_t depth = native_.walk(words, python_depth ? &python_ : nullptr);
  memcpy(words + depth, positions, python_depth * sizeof *positions);
  std::string_view key(reinterpret_cast<const char*>(words), depth * sizeof *words + python_depth * sizeof *positions);

  std::lock_guard lock(mutex_);
  if (auto known = sites_.find(key); known != sites_.end()) return known->second;
  Unwritten fresh{static_cast<uint32_t>(sites_.size()), {words, words + depth}, {}};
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
  for (const Unwritten& stack : fresh) {
    if (stack.site == 0 && !python_.unknown_version().empty()) {
      spool_.note(NoteKind::Warning, 0,
                  "call sites lack Python lines: the frames of this build of Python " +
                      python_.unknown_version() + " cannot be read (CPython 3.9 to 3.14 with the GIL can)");
    }
    for (uintptr_t address : stack.addresses) {
      Frame frame = native_frame(address);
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
const Frame& CallSites::native_frame(uintptr_t address) {
  auto [entry, fresh] = native_frames_.try_emplace(address);
  Frame& frame = entry->second;
  if (!fresh) return frame;
  Dl_info symbol;
  link_map* module = nullptr;
  if (!dladdr1(reinterpret_cast<void*>(address), &symbol, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP)) {
    return frame = {address, 0, 0, 0, spool_.intern("[unknown]"), -1, 0};
  }
  std::string path = real_path(module->l_name[0] ? module->l_name : "/proc/self/exe");
  if (belongs_to_tracing(path)) return frame;
  TextId function = symbol.dli_sname ? spool_.intern(demangled(symbol.dli_sname)) : 0;
  return frame = {address - module->l_addr, 0, function, 0, spool_.intern(path), -1, 0};
}

}  // namespace streamscope
