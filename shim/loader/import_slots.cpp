#include "shim/loader/import_slots.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <span>

#include "common/text.hpp"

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

uintptr_t dynamic_value(const link_map& map, Elf64_Sxword tag) {
  for (const Elf64_Dyn* entry = map.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

template <class T>
const T* dynamic_table(const link_map& map, Elf64_Sxword tag) {
  // The loader relocates these entries in place, except in a read-only dynamic section.
  const uintptr_t value = dynamic_value(map, tag);
  return reinterpret_cast<const T*>(value < map.l_addr ? value + map.l_addr : value);
}

struct ReadOnlyPages {
  uintptr_t base;
  uintptr_t begin = 0;
  uintptr_t end = 0;
};

int find_read_only_pages(dl_phdr_info* object, size_t /*size*/, void* data) {
  auto& pages = *static_cast<ReadOnlyPages*>(data);
  if (object->dlpi_addr != pages.base) return 0;
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (segment.p_type != PT_GNU_RELRO) continue;
    pages.begin = page_of(pages.base + segment.p_vaddr);
    pages.end = page_of(pages.base + segment.p_vaddr + segment.p_memsz);
  }
  return 1;
}

struct Dependents {
  std::string_view library;
  std::vector<std::string> paths;
};

int find_dependents(dl_phdr_info* object, size_t /*size*/, void* data) {
  auto& dependents = *static_cast<Dependents*>(data);
  for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    const link_map map{.l_addr = object->dlpi_addr,
                       .l_ld = reinterpret_cast<Elf64_Dyn*>(object->dlpi_addr + segment.p_vaddr)};
    for (const Elf64_Dyn* entry = map.l_ld; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_NEEDED &&
          file_name(dynamic_table<char>(map, DT_STRTAB) + entry->d_un.d_val) == dependents.library)
        dependents.paths.emplace_back(object->dlpi_name);
    }
  }
  return 0;
}

}  // namespace

std::vector<std::string> objects_linked_against(std::string_view library) {
  Dependents dependents{library, {}};
  dl_iterate_phdr(find_dependents, &dependents);
  return std::move(dependents.paths);
}

uint64_t count_of_loads() {
  uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* data) {
        *static_cast<uint64_t*>(data) = object->dlpi_adds;
        return 1;
      },
      &count);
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
  ReadOnlyPages read_only{map->l_addr};
  dl_iterate_phdr(find_read_only_pages, &read_only);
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
                       address >= read_only.begin && address < read_only.end});
    }
  };
  collect(DT_JMPREL, DT_PLTRELSZ);
  collect(DT_RELA, DT_RELASZ);
  return slots;
}

}  // namespace vramguard
