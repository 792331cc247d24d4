// No call reads the processor's cycle counter, so its instruction is sought in each module's code. The pages that
// hold one are then unmapped, which the kernel undoes unnoticed when they next run. A page that is back has run.
#include "loaded_code.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "clock_reads.h"
#include "elf_file.h"
#include "loaded_symbols.h"
#include "region.h"

namespace streamscope {
namespace {

// In an entry of /proc/self/pagemap.
constexpr uint64_t kPresent = uint64_t{1} << 63, kSwapped = uint64_t{1} << 62, kOfAFile = uint64_t{1} << 61;

struct Module {
  std::string file;
  bool has_managed_variables = false, is_loaded = true;
  std::set<uintptr_t> counter_pages;  // from the module's base
};

// These count cycles only for their own statistics, or to tell when an idle thread should sleep.
bool keeps_cycles_to_itself(std::string_view file) {
  // A name ends where its version or its build's hash begins.
  for (std::string_view name : {"ld", "linux", "libc10", "libc10_cuda", "libtorch", "libtorch_cpu", "libtorch_cuda",
                                "libtorch_cuda_linalg", "libtorch_nvshmem", "libtorch_python", "libomp", "libiomp5"}) {
    if (file.substr(0, file.find_first_of(".-")) == name) return true;
  }
  for (std::string_view prefix : {"libstreamscope_", "libopenblas", "libscipy_openblas"}) {
    if (file.substr(0, prefix.size()) == prefix) return true;
  }
  return is_nvidias(file);
}

#ifdef __x86_64__
// rdtsc or rdtscp, and soon after the shift that joins the two halves of its result.
bool reads_cycles(std::string_view code) {
  constexpr size_t kReach = 32;
  if (code[0] != '\x0f' || (code[1] != '\x31' && code.substr(1, 2) != "\x01\xf9")) return false;
  for (size_t at = 2; at + 4 <= std::min(code.size(), kReach); at++) {
    auto byte = [&](size_t index) { return uint8_t(code[at + index]); };
    if ((byte(0) & 0xfe) == 0x48 && byte(1) == 0xc1 && (byte(2) & 0xf8) == 0xe0 && byte(3) == 32) return true;
  }
  return false;
}
#else
// mrs from cntvct_el0 or cntvctss_el0, into any register.
bool reads_cycles(std::string_view code) { return (code[0] & 0x60) == 0x40 && code.substr(1, 3) == "\xe0\x3b\xd5"; }
#endif

std::set<uintptr_t> counter_pages(const dl_phdr_info& module) {
  std::set<uintptr_t> pages;
  for (auto* header = module.dlpi_phdr; header != module.dlpi_phdr + module.dlpi_phnum; header++) {
    if (header->p_type != PT_LOAD || !(header->p_flags & PF_X) || !(header->p_flags & PF_R)) continue;
    auto* code = reinterpret_cast<const char*>(module.dlpi_addr + header->p_vaddr);
    for (size_t at = 0; at + 4 <= header->p_filesz; at++) {
      if (!reads_cycles({code + at, header->p_filesz - at})) continue;
      pages.insert(Span::of(code + at, 1).pages_touched().begin - module.dlpi_addr);
    }
  }
  return pages;
}

// The loader keeps a path as it was given, and the program may have changed its folder since.
std::string path_of_mapping(const void* inside) {
  std::unique_ptr<FILE, int (*)(FILE*)> maps(fopen("/proc/self/maps", "re"), fclose);
  for (char line[PATH_MAX + 128]; maps && fgets(line, sizeof line, maps.get());) {
    void *begin, *end;
    const char* path = strchr(line, '/');
    if (path && sscanf(line, "%p-%p", &begin, &end) == 2 && begin <= inside && inside < end) {
      return {path, strcspn(path, "\n")};
    }
  }
  return {};
}

// No call is sure to allocate them, but nvcc gives them a section. A file that is gone may have had one.
bool has_managed_variables(const dl_phdr_info& module) {
  std::string path = *module.dlpi_name ? module.dlpi_name : "/proc/self/exe";
  if (path.rfind("linux-vdso", 0) == 0) return false;  // the kernel's own has no file
  int file = open((path[0] == '/' ? path : path_of_mapping(module.dlpi_phdr)).c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return true;
  size_t bytes = lseek(file, 0, SEEK_END);
  void* image = mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (image == MAP_FAILED) return true;
  ElfFile elf({static_cast<const char*>(image), bytes});
  bool found = std::any_of(elf.sections.begin(), elf.sections.end(),
                           [&](const Elf64_Shdr& section) { return elf.name(section) == "__nv_managed_data__"; });
  munmap(image, bytes);
  return found;
}

// A page that the system will not tell of, or that was changed and so cannot be read back, always counts.
bool has_run(int pagemap, uintptr_t page) {
  size_t bytes = getpagesize();
  uint64_t entry;
  if (pread(pagemap, &entry, sizeof entry, page / bytes * sizeof entry) != sizeof entry) return true;
  if (entry & kOfAFile) {
    // In a mapping of its own, it does not come back with its neighbours.
    madvise(reinterpret_cast<void*>(page), bytes, MADV_RANDOM);
    madvise(reinterpret_cast<void*>(page), bytes, MADV_DONTNEED);
  }
  return entry & (kPresent | kSwapped);
}

auto& modules() {
  static auto& known = *new std::map<std::pair<uintptr_t, size_t>, Module>;
  return known;
}

class Look {
 public:
  ~Look() {
    if (pagemap_ >= 0) close(pagemap_);
  }

  void at(const dl_phdr_info& loaded) {
    std::string_view path = *loaded.dlpi_name ? loaded.dlpi_name : program_invocation_name;
    std::string_view file = path.substr(path.rfind('/') + 1);
    auto [entry, is_new] = modules().try_emplace({loaded.dlpi_addr, std::hash<std::string_view>{}(loaded.dlpi_name)});
    Module& module = entry->second;
    module.is_loaded = true;
    if (is_new) {
      module.file = file;
      module.has_managed_variables = has_managed_variables(loaded);
      if (!*loaded.dlpi_name || !keeps_cycles_to_itself(file)) module.counter_pages = counter_pages(loaded);
    }
    if (module.has_managed_variables) uses.has_managed_variables = file;
    for (uintptr_t page : module.counter_pages) {
      if (pagemap_ < 0) pagemap_ = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
      if (has_run(pagemap_, loaded.dlpi_addr + page)) uses.reads_cycles = file;
    }
  }

  // One that was unloaded since the last look may have read the counter first.
  void at_the_rest() {
    for (auto entry = modules().begin(); entry != modules().end();) {
      Module& module = entry->second;
      if (!module.is_loaded && !module.counter_pages.empty()) uses.reads_cycles = module.file;
      entry = std::exchange(module.is_loaded, false) ? std::next(entry) : modules().erase(entry);
    }
  }

  SilentUses uses;

 private:
  int pagemap_ = -1;
};

}  // namespace

void look_at_loaded_code(const std::function<void(const SilentUses&)>& count) {
  // Another thread's wait must not be counted between our seeing a read and counting it.
  static std::mutex mutex;
  std::lock_guard lock(mutex);
  Look look;
  each_module([](dl_phdr_info* module, size_t, void* own) { return static_cast<Look*>(own)->at(*module), 0; }, &look);
  look.at_the_rest();
  if (!look.uses.has_managed_variables.empty() || !look.uses.reads_cycles.empty()) count(look.uses);
}

}  // namespace streamscope
