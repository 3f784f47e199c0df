#include "shim/loader/import_slots.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <span>

#include "common/loaded_objects.hpp"
#include "common/text.hpp"
#include "shim/loader/dynamic_section.hpp"

namespace vramguard {
namespace {

#ifdef __x86_64__
constexpr uint32_t kJumpSlot = R_X86_64_JUMP_SLOT;
constexpr uint32_t kGlobalData = R_X86_64_GLOB_DAT;
#else
constexpr uint32_t kJumpSlot = R_AARCH64_JUMP_SLOT;
constexpr uint32_t kGlobalData = R_AARCH64_GLOB_DAT;
#endif

uintptr_t page_size() { return static_cast<uintptr_t>(sysconf(_SC_PAGESIZE)); }
uintptr_t page_of(uintptr_t address) { return address / page_size() * page_size(); }

/// The first and the past-the-end address of the pages that the loader made read-only after relocation.
std::pair<uintptr_t, uintptr_t> read_only_pages(uintptr_t base) {
  std::pair<uintptr_t, uintptr_t> pages;
  find_loaded_object([&](const dl_phdr_info& object) {
    for (const auto& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
      if (object.dlpi_addr == base && segment.p_type == PT_GNU_RELRO)
        pages = {page_of(base + segment.p_vaddr), page_of(base + segment.p_vaddr + segment.p_memsz)};
    }
    return object.dlpi_addr == base;
  });
  return pages;
}

}  // namespace

std::vector<std::string> objects_linked_against(std::string_view library) {
  std::vector<std::string> paths;
  find_loaded_object([&](const dl_phdr_info& object) {
    for (const auto& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
      if (segment.p_type != PT_DYNAMIC) continue;
      const link_map map{.l_addr = object.dlpi_addr,
                         .l_ld = reinterpret_cast<Elf64_Dyn*>(object.dlpi_addr + segment.p_vaddr)};
      for (const Elf64_Dyn* entry = map.l_ld; entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag == DT_NEEDED &&
            file_name(dynamic_table<char>(map, DT_STRTAB) + entry->d_un.d_val) == library)
          paths.emplace_back(object.dlpi_name);
      }
    }
    return false;
  });
  return paths;
}

uint64_t count_of_loads() {
  uint64_t count = 0;
  find_loaded_object([&](const dl_phdr_info& object) { return (count = object.dlpi_adds) > 0; });
  return count;
}

bool ImportSlot::redirect(void* function) const {
  void* page = reinterpret_cast<void*>(page_of(reinterpret_cast<uintptr_t>(address)));
  if (read_only && mprotect(page, page_size(), PROT_READ | PROT_WRITE) != 0) return false;
  __atomic_store_n(address, function, __ATOMIC_RELEASE);
  if (read_only) mprotect(page, page_size(), PROT_READ);
  return true;
}

std::vector<ImportSlot> import_slots(void* handle) {
  link_map* map = nullptr;
  if (dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return {};
  const auto read_only = read_only_pages(map->l_addr);
  const auto* symbols = dynamic_table<Elf64_Sym>(*map, DT_SYMTAB);
  const auto* names = dynamic_table<char>(*map, DT_STRTAB);

  std::vector<ImportSlot> slots;
  const auto collect = [&](Elf64_Sxword table, Elf64_Sxword size) {
    const size_t count = dynamic_value(*map, size) / sizeof(Elf64_Rela);
    for (const Elf64_Rela& relocation : std::span(dynamic_table<Elf64_Rela>(*map, table), count)) {
      const auto type = ELF64_R_TYPE(relocation.r_info);
      if (type != kJumpSlot && type != kGlobalData) continue;
      const uintptr_t address = map->l_addr + relocation.r_offset;
      slots.push_back({names + symbols[ELF64_R_SYM(relocation.r_info)].st_name,
                       reinterpret_cast<void**>(address),
                       address >= read_only.first && address < read_only.second});
    }
  };
  collect(DT_JMPREL, DT_PLTRELSZ);
  collect(DT_RELA, DT_RELASZ);
  return slots;
}

}  // namespace vramguard
