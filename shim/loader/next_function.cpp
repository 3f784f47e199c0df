#include "shim/loader/next_function.hpp"

#include <cstdint>

#include "shim/loader/dynamic_section.hpp"

namespace vramguard {
namespace {

/// The start of a library's `DT_GNU_HASH` table. The filter's words, the buckets and the chains follow it.
struct HashTable {
  uint32_t bucket_count;
  uint32_t first_symbol;
  uint32_t filter_words;
  uint32_t filter_shift;
};

void* function_in(const link_map& library, std::string_view name) {
  const auto* hashes = dynamic_table<HashTable>(library, DT_GNU_HASH);
  const auto* symbols = dynamic_table<Elf64_Sym>(library, DT_SYMTAB);
  const auto* names = dynamic_table<char>(library, DT_STRTAB);
  const auto* versions = dynamic_table<Elf64_Half>(library, DT_VERSYM);
  if (hashes == nullptr || symbols == nullptr || names == nullptr || hashes->bucket_count == 0)
    return nullptr;
  uint32_t hash = 5381;
  for (const char letter : name) hash = (hash * 33) + static_cast<unsigned char>(letter);
  const auto* filter = reinterpret_cast<const uint64_t*>(hashes + 1);
  const auto* buckets = reinterpret_cast<const uint32_t*>(filter + hashes->filter_words);
  const uint32_t* chains = buckets + hashes->bucket_count;
  for (uint32_t index = buckets[hash % hashes->bucket_count]; index != 0; ++index) {
    const Elf64_Sym& symbol = symbols[index];
    // The old `quick_exit`, for one, also destroys thread-local objects.
    const bool is_old_version = versions != nullptr && (versions[index] & 0x8000) != 0;
    if (!is_old_version && symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
        name == names + symbol.st_name)
      return reinterpret_cast<void*>(library.l_addr + symbol.st_value);
    const bool ends_chain = (chains[index - hashes->first_symbol] & 1) != 0;
    if (ends_chain) break;
  }
  return nullptr;
}

}  // namespace

// The search ends at the C library. Whatever comes before that was loaded at the start, and is never
// unloaded.
void* next_function(std::string_view name) noexcept {
  bool is_after_us = false;
  for (const link_map* library = _r_debug.r_map; library != nullptr; library = library->l_next) {
    if (void* function = is_after_us ? function_in(*library, name) : nullptr) return function;
    is_after_us = is_after_us || library->l_ld == _DYNAMIC;
  }
  return nullptr;
}

}  // namespace vramguard
