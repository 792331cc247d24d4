#include "python_frames.h"

#include <link.h>

#include <cstdio>
#include <cstring>

#include "support.h"
#include "utf8.h"

namespace streamscope {

// Byte offsets in 64-bit CPython, from offsetof over each version's headers.
struct PythonFrames::Layout {
  int minor;
  int thread_frame, cframe_frame;  // 3.11 and 3.12 reach the frame through a _PyCFrame
  int frame_previous, frame_code, frame_instruction, frame_owner;
  int code_file, code_name, code_bytecode;
  int ascii_data, compact_data;
};

namespace {

constexpr int kAbsent = -1;
constexpr PythonFrames::Layout kLayouts[] = {
    {9, 24, kAbsent, 24, 32, 104, kAbsent, 104, 112, kAbsent, 48, 72},
    {10, 24, kAbsent, 24, 32, 96, kAbsent, 104, 112, kAbsent, 48, 72},
    {11, 56, 8, 48, 32, 56, 69, 112, 128, 184, 48, 72},
    {12, 56, 0, 8, 0, 56, 70, 112, 128, 192, 40, 56},
    {13, 72, kAbsent, 8, 0, 56, 70, 112, 128, 200, 40, 56},
    {14, 72, kAbsent, 8, 0, 56, 74, 112, 128, 208, 40, 56},
};
constexpr int kObjectType = 8, kTextLength = 16, kTextState = 32;
constexpr char kFirstOwnerWithoutSource = 3;  // the interpreter's own entry frames
constexpr uintptr_t kReferenceTags = 3;       // 3.14 tags its frames' references

template <class Field = const char*>
Field field(const char* object, int offset) {
  Field value;
  memcpy(&value, object + offset, sizeof value);
  return value;
}

struct Segment {
  uintptr_t address, begin, end;
};

int find_segment(dl_phdr_info* module, size_t, void* wanted) {
  auto* segment = static_cast<Segment*>(wanted);
  for (int i = 0; i < module->dlpi_phnum; i++) {
    const auto& header = module->dlpi_phdr[i];
    uintptr_t begin = module->dlpi_addr + header.p_vaddr, end = begin + header.p_memsz;
    if (header.p_type == PT_LOAD && segment->address >= begin && segment->address < end) {
      *segment = {segment->address, begin, end};
      return 1;
    }
  }
  return 0;
}

}  // namespace

PythonFrames::PythonFrames() {
  const char* (*get_version)() = nullptr;
  if (!resolve(RTLD_DEFAULT, "Py_GetVersion", get_version)) return;
  const char* version = get_version();
  int minor = 0;
  sscanf(version, "3.%d", &minor);
  // Free-threaded builds lay their objects out differently, as did reference-tracing ones before 3.13.
  bool traces_references = minor < 13 && dlsym(RTLD_DEFAULT, "_Py_ForgetReference");
  bool usual_build = !strstr(version, "free-threading") && !traces_references;
  code_type_ = dlsym(RTLD_DEFAULT, "PyCode_Type");
  if (usual_build && code_type_ && resolve(RTLD_DEFAULT, "PyGILState_GetThisThreadState", thread_state_) &&
      resolve(RTLD_DEFAULT, "Py_IsInitialized", is_initialised_) &&
      resolve(RTLD_DEFAULT, "PyCode_Addr2Line", line_at_)) {
    for (const Layout& layout : kLayouts) {
      if (layout.minor == minor) layout_ = &layout;
    }
  }
  if (!layout_) unknown_version_.assign(version, strcspn(version, " "));
  Segment segment{reinterpret_cast<uintptr_t>(get_version), 0, 0};
  dl_iterate_phdr(find_segment, &segment);
  code_begin_ = segment.begin;
  code_end_ = segment.end;
}

size_t PythonFrames::walk(Position* positions, size_t most) const {
  // At exit the interpreter frees the states of threads that are still running.
  const char* state = layout_ && is_initialised_() ? thread_state_() : nullptr;
  if (!state) return 0;
  const Layout& at = *layout_;
  const char* frame = field(state, at.thread_frame);
  if (frame && at.cframe_frame != kAbsent) frame = field(frame, at.cframe_frame);
  size_t found = 0;
  for (; frame && found < most; frame = field(frame, at.frame_previous)) {
    if (at.frame_owner != kAbsent && frame[at.frame_owner] >= kFirstOwnerWithoutSource) continue;
    auto* code = reinterpret_cast<const char*>(field<uintptr_t>(frame, at.frame_code) & ~kReferenceTags);
    if (!code || field(code, kObjectType) != code_type_) continue;
    intptr_t instruction = at.code_bytecode != kAbsent
                               ? field(frame, at.frame_instruction) - (code + at.code_bytecode)
                               : field<int>(frame, at.frame_instruction) * (at.minor == 10 ? 2 : 1);
    positions[found++] = {code, field(code, at.code_file), instruction};
  }
  return found;
}

PythonFrames::Source PythonFrames::describe(const Position& position) const {
  return {text_of(field(position.code, layout_->code_name)), text_of(position.file),
          line_at_(position.code, position.instruction)};
}

std::string PythonFrames::text_of(const char* object) const {
  auto state = field<uint8_t>(object, kTextState);
  unsigned width = state >> 2 & 7;
  bool compact = state >> 5 & 1, ascii = state >> 6 & 1;
  std::string text;
  if (!compact) return text;
  const char* data = object + (ascii ? layout_->ascii_data : layout_->compact_data);
  for (ptrdiff_t i = 0; i < field<ptrdiff_t>(object, kTextLength); i++) {
    uint32_t character = 0;
    memcpy(&character, data + i * width, width);
    append_utf8(text, character);
  }
  return text;
}

}  // namespace streamscope
