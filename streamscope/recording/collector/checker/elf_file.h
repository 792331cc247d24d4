#pragma once

#include <elf.h>

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace streamscope {

// The sections of an ELF image. Whatever lies beyond its end reads as empty.
class ElfFile {
 public:
  explicit ElfFile(std::string_view image) : image_(image) {
    if (image.size() < sizeof(Elf64_Ehdr) || image.substr(0, SELFMAG) != ELFMAG) return;
    Elf64_Ehdr header = records<Elf64_Ehdr>(part(image, 0, sizeof header))[0];
    sections = records<Elf64_Shdr>(part(image, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)));
    names_ = header.e_shstrndx;
  }

  std::string_view content(size_t section) const {
    return section < sections.size() ? part(image_, sections[section].sh_offset, sections[section].sh_size) : "";
  }
  std::vector<Elf64_Sym> symbols(size_t section) const { return records<Elf64_Sym>(content(section)); }
  std::string text(size_t section, size_t offset) const {
    std::string_view rest = part(content(section), offset);
    return std::string(rest.substr(0, rest.find('\0')));
  }
  std::string name(const Elf64_Shdr& section) const { return text(names_, section.sh_name); }

  std::vector<Elf64_Shdr> sections;

 private:
  static std::string_view part(std::string_view whole, size_t offset, size_t bytes = std::string_view::npos) {
    return whole.substr(std::min(offset, whole.size()), bytes);
  }

  template <class Record>
  static std::vector<Record> records(std::string_view bytes) {
    std::vector<Record> found(bytes.size() / sizeof(Record));
    if (!found.empty()) memcpy(found.data(), bytes.data(), found.size() * sizeof(Record));
    return found;
  }

  std::string_view image_;
  size_t names_ = 0;
};

}  // namespace streamscope
