#include "machine_code.h"

#include "checker/elf_file.h"

namespace streamscope {
namespace {

// NVIDIA does not document these. A test compiles each kind of instruction for each GPU, and holds them to it.
constexpr size_t kInstructionBytes = 16;
constexpr unsigned kOpcodeMask = 0x1ff, kEntryPoint = 0x10;

void add_instructions(std::string_view code, Unseen& unseen) {
  for (size_t at = 0; at + kInstructionBytes <= code.size(); at += kInstructionBytes) {
    unsigned opcode = (uint8_t(code[at]) | uint8_t(code[at + 1]) << 8) & kOpcodeMask;
    auto within = [&](unsigned first, unsigned last) { return first <= opcode && opcode <= last; };
    bool texture = within(0x15e, 0x170), surface = within(0x194, 0x1a0), bulk_copy = within(0x1ba, 0x1bb);
    // A tensor map in global memory needs this fence, which differs from a prefetch by one bit.
    bool map_in_memory = opcode == 0x1b9 && !(code[at + 10] & 4);
    unseen.anything |= texture || surface || bulk_copy || map_in_memory;
    unseen.tensor_maps |= within(0x1b4, 0x1b6);
  }
}

}  // namespace

MachineCode::MachineCode(std::string_view cubin) {
  ElfFile elf(cubin);
  std::unordered_map<size_t, std::string> entry_points;
  for (size_t index = 0; index < elf.sections.size(); index++) {
    if (elf.sections[index].sh_type != SHT_SYMTAB) continue;
    for (const Elf64_Sym& symbol : elf.symbols(index)) {
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || !(symbol.st_other & kEntryPoint)) continue;
      entry_points[symbol.st_shndx] = elf.text(elf.sections[index].sh_link, symbol.st_name);
    }
  }
  for (size_t index = 0; index < elf.sections.size(); index++) {
    std::string name = elf.name(elf.sections[index]);
    shared_.constants |= name == ".nv.constant3";
    if (name.rfind(".text.", 0) != 0) continue;
    auto entry = entry_points.find(index);
    add_instructions(elf.content(index), entry == entry_points.end() ? shared_ : kernels_[entry->second]);
  }
}

Unseen MachineCode::unseen_in(const std::string& kernel) const {
  auto found = kernels_.find(kernel);
  if (found == kernels_.end()) return {true, true, true};
  const Unseen& own = found->second;
  bool tensor_maps = own.tensor_maps || shared_.tensor_maps, map_may_be_constant = tensor_maps && shared_.constants;
  return {shared_.constants, tensor_maps, own.anything || shared_.anything || map_may_be_constant};
}

}  // namespace streamscope
