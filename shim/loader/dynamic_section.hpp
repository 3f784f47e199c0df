// Reads a loaded object's dynamic section. It calls nothing, and so is safe in a signal handler.
#pragma once

#include <link.h>

#include <span>

namespace vramguard {

/// An object's base and its dynamic section, which is null if it has none.
inline link_map map_of(const dl_phdr_info& object) {
  link_map map{.l_addr = object.dlpi_addr};
  for (const Elf64_Phdr& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type == PT_DYNAMIC) map.l_ld = reinterpret_cast<Elf64_Dyn*>(map.l_addr + segment.p_vaddr);
  }
  return map;
}

/// Zero if the object has no such entry.
inline uintptr_t dynamic_value(const link_map& map, Elf64_Sxword tag) {
  for (const Elf64_Dyn* entry = map.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

/// Null if the object has no such table.
template <class T>
const T* dynamic_table(const link_map& map, Elf64_Sxword tag) {
  // The loader relocates these entries in place, except in a read-only dynamic section.
  const uintptr_t value = dynamic_value(map, tag);
  return reinterpret_cast<const T*>(value != 0 && value < map.l_addr ? value + map.l_addr : value);
}

/// Calls `visit(relocation, symbol, name)` for each of the object's relocations that names a symbol.
template <class Visit>
void for_each_relocation(const link_map& map, Visit visit) {
  const auto* symbols = dynamic_table<Elf64_Sym>(map, DT_SYMTAB);
  const auto* names = dynamic_table<char>(map, DT_STRTAB);
  for (const auto& [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
    const size_t count = dynamic_value(map, size) / sizeof(Elf64_Rela);
    for (const Elf64_Rela& relocation : std::span(dynamic_table<Elf64_Rela>(map, table), count)) {
      const size_t index = ELF64_R_SYM(relocation.r_info);
      if (index != STN_UNDEF) visit(relocation, symbols[index], names + symbols[index].st_name);
    }
  }
}

}  // namespace vramguard
