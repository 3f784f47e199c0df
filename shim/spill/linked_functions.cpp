#include "shim/spill/linked_functions.hpp"

#include "common/loaded_objects.hpp"
#include "shim/loader/dynamic_section.hpp"

namespace vramguard::spill {
namespace {

/// An object's symbols' names and its own, each ended by a zero byte.
std::string_view strings_of(const link_map& map) {
  return {dynamic_table<char>(map, DT_STRTAB), dynamic_value(map, DT_STRSZ)};
}

bool is_the_driver(const link_map& map) {
  const size_t name = dynamic_value(map, DT_SONAME);
  return name != 0 && std::string_view(dynamic_table<char>(map, DT_STRTAB) + name) == "libcuda.so.1";
}

}  // namespace

std::optional<std::string> LinkedFunctions::find_unknown() {
  const uint64_t loads = count_of_loads();
  if (loads == harmless_loads_) return std::nullopt;

  std::string_view in_driver;  // The shim keeps the driver loaded.
  find_loaded_object([&](const dl_phdr_info& object) {
    if (is_the_driver(map_of(object))) in_driver = strings_of(map_of(object));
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
  const auto look_at = [&](const Elf64_Rela& /*use*/, const Elf64_Sym& symbol, const char* name) {
    if (found.empty() && symbol.st_shndx == SHN_UNDEF && is_unknown(name)) found = name;
  };
  find_loaded_object([&](const dl_phdr_info& object) {
    if (!is_the_driver(map_of(object))) for_each_relocation(map_of(object), look_at);
    return !found.empty();
  });
  if (!found.empty()) return found;
  harmless_loads_ = loads;
  return std::nullopt;
}

}  // namespace vramguard::spill
