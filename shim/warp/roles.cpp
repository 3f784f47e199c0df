#include "shim/warp/roles.hpp"

#include <algorithm>
#include <array>

#include "common/text.hpp"

namespace vramguard::warp {

constexpr std::string_view kTagPrefix = "(native:";

constexpr auto kBarePrefixes = std::to_array<std::string_view>(
    {"wp_builtin_", "wp_cuda_", "wp_memcpy_", "wp_memset_", "wp_alloc_", "wp_free_", "wp_texture_",
     "wp_surface_", "wp_cpu_", "wp_nvrtc_", "wp_is_", "wp_get_", "wp_set_", "wp_take_"});
constexpr auto kBareWords = std::to_array<std::string_view>({"_host", "_bits", "_version"});

Role role_of(std::string_view name) {
  if (!name.starts_with("wp_")) return Role::none;
  if (name == "wp_init") return Role::initializer;
  if (name == "wp_memcpy_d2h") return Role::read;
  if (name == "wp_cuda_context_check") return Role::bystander;
  if (name == "wp_cuda_graph_create_exec" || name == "wp_cuda_graph_launch") return Role::graph;
  if (name.starts_with("wp_alloc_device")) return Role::allocator;
  if (name.starts_with("wp_free_device")) return Role::deallocator;
  if (name.starts_with("wp_apic_")) return Role::container;
  if (std::ranges::any_of(kBarePrefixes, [&](auto prefix) { return name.starts_with(prefix); }) ||
      std::ranges::any_of(kBareWords, [&](auto word) { return contains(name, word); }))
    return Role::none;
  return name.ends_with("_destroy_device") ? Role::destructor : Role::native;
}

bool builds_anew(std::string_view name) { return contains(name, "build_") || contains(name, "_update_"); }

bool works_in_place(std::string_view name) { return contains(name, "inplace") || contains(name, "in_place"); }

bool writes_matrix(std::string_view name) { return name.starts_with("wp_bsr_"); }

bool describes_a_volume(std::string_view name) {
  return name.starts_with("wp_volume_get_") && !name.ends_with("_device");
}

void* destructor_for(std::string_view name, FindSymbol find) {
  for (size_t end = name.rfind('_'); end != std::string_view::npos && end > 2;
       end = name.rfind('_', end - 1)) {
    if (void* destructor = find(std::string(name.substr(0, end)) + "_destroy_device")) return destructor;
  }
  return nullptr;
}

bool is_cache_tag(std::string_view tag) { return tag.starts_with("(native:sort"); }

bool is_object_tag(std::string_view tag, FindSymbol find) {
  if (!tag.starts_with(kTagPrefix) || !tag.ends_with(')')) return false;
  const std::string_view kind = tag.substr(kTagPrefix.size(), tag.size() - kTagPrefix.size() - 1);
  return destructor_for("wp_" + std::string(kind) + "_", find) != nullptr;
}

}  // namespace vramguard::warp
