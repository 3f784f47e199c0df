#include "shim/spill/linked_functions.hpp"

#include <link.h>

#include <algorithm>
#include <span>

#include "common/function_ref.hpp"

namespace vramguard::spill {
namespace {

/// The dynamic section of a loaded library or program.
class Linkage {
 public:
  explicit Linkage(const dl_phdr_info& object) : base_(object.dlpi_addr) {
    for (const Elf64_Phdr& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
      if (segment.p_type != PT_DYNAMIC) continue;
      entries_ = {reinterpret_cast<const Elf64_Dyn*>(base_ + segment.p_vaddr),
                  segment.p_memsz / sizeof(Elf64_Dyn)};
    }
  }

  /// Its symbols' names and its own, each ended by a zero byte.
  std::string_view strings() const { return {table<char>(DT_STRTAB), value(DT_STRSZ)}; }

  bool is_the_driver() const {
    return value(DT_SONAME) != 0 && string_at(value(DT_SONAME)) == "libcuda.so.1";
  }

  /// The first symbol that it takes from another library, and that `is_wanted`. Empty if there is none.
  std::string_view find_import(FunctionRef<bool(std::string_view)> is_wanted) const {
    const auto* symbols = table<Elf64_Sym>(DT_SYMTAB);
    for (const auto& [list, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
      for (const Elf64_Rela& use : std::span(table<Elf64_Rela>(list), value(size) / sizeof(Elf64_Rela))) {
        if (ELF64_R_SYM(use.r_info) == STN_UNDEF) continue;
        const Elf64_Sym& symbol = symbols[ELF64_R_SYM(use.r_info)];
        if (symbol.st_shndx == SHN_UNDEF && is_wanted(string_at(symbol.st_name)))
          return string_at(symbol.st_name);
      }
    }
    return {};
  }

 private:
  uintptr_t value(Elf64_Sxword tag) const {
    const auto entry = std::ranges::find(entries_, tag, &Elf64_Dyn::d_tag);
    return entry != entries_.end() ? entry->d_un.d_val : 0;
  }

  /// The loader has added the base to most such entries, but not where they are read-only.
  template <class T>
  const T* table(Elf64_Sxword tag) const {
    return reinterpret_cast<const T*>(value(tag) + (value(tag) < base_ ? base_ : 0));
  }

  std::string_view string_at(size_t offset) const { return table<char>(DT_STRTAB) + offset; }

  uintptr_t base_;
  std::span<const Elf64_Dyn> entries_;
};

/// Until `visit` returns true. No library is unloaded meanwhile.
void for_each_object(FunctionRef<bool(const dl_phdr_info&)> visit) {
  const auto step = [](dl_phdr_info* object, size_t /*size*/, void* function) {
    return (*static_cast<decltype(visit)*>(function))(*object) ? 1 : 0;
  };
  dl_iterate_phdr(step, &visit);
}

}  // namespace

std::optional<std::string> LinkedFunctions::find_unknown() {
  uint64_t loads = 0;
  for_each_object([&](const dl_phdr_info& object) {
    loads = object.dlpi_adds;
    return true;
  });
  if (loads == harmless_loads_) return std::nullopt;

  std::string_view in_driver;  // The shim keeps the driver loaded.
  for_each_object([&](const dl_phdr_info& object) {
    const Linkage linkage(object);
    if (linkage.is_the_driver()) in_driver = linkage.strings();
    return !in_driver.empty();
  });
  // Other libraries' names start with `cu` too.
  const auto is_unknown = [&](std::string_view symbol) {
    const bool is_like_the_drivers =
        symbol.starts_with("cu") && symbol.size() > 2 && symbol[2] >= 'A' && symbol[2] <= 'Z';
    return is_like_the_drivers && !is_known_(symbol) &&
           in_driver.find(std::string(symbol) + '\0') != std::string_view::npos;
  };
  std::string found;
  for_each_object([&](const dl_phdr_info& object) {
    const Linkage linkage(object);
    if (!linkage.is_the_driver()) found = linkage.find_import(is_unknown);
    return !found.empty();
  });
  if (!found.empty()) return found;
  harmless_loads_ = loads;
  return std::nullopt;
}

}  // namespace vramguard::spill
