// Reads a loaded object's dynamic section. It calls nothing, and so is safe in a signal handler.
#pragma once

#include <link.h>

namespace vramguard {

/// Zero if the object has no such entry.
inline uintptr_t dynamic_value(const link_map& map, Elf64_Sxword tag) {
  for (const Elf64_Dyn* entry = map.l_ld; entry->d_tag != DT_NULL; ++entry) {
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

}  // namespace vramguard
