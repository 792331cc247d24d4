#pragma once

#include <cstdint>
#include <string>

namespace streamscope {

// The C library's converters follow the host's locale, which is usually "C".
inline void append_utf8(std::string& text, uint32_t character) {
  if (character == 0 || character > 0x10FFFF) character = 0xFFFD;
  int trailing = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  constexpr uint8_t kLeads[] = {0x00, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kLeads[trailing] | character >> 6 * trailing);
  while (trailing-- > 0) text += static_cast<char>(0x80 | (character >> 6 * trailing & 0x3F));
}

inline std::string to_utf8(const wchar_t* wide) {
  std::string text;
  for (; wide && *wide; wide++) append_utf8(text, *wide);
  return text;
}

}  // namespace streamscope
