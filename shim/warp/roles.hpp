// What a function of Warp's is to the guard, going by its name alone. These are Warp's naming conventions,
// which hold for functions that it has yet to add.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/function_ref.hpp"

namespace vramguard::warp {

enum class Role : uint8_t {
  none,         ///< Left bare: it runs on the host, or checks and reports what it asks of the driver.
  native,       ///< May allocate without checking. Any name that is not known to be something else.
  allocator,    ///< `wp_alloc_device` and its kin.
  deallocator,  ///< `wp_free_device` and its kin.
  read,         ///< A copy to the host: the one place where a native that runs dry must be left.
  destructor,   ///< Ends an object.
  bystander,    ///< Allocates nothing, but would trip over the stale error.
  container,    ///< Calls natives, and so may have their failure to raise.
  graph,        ///< Gives a graph its memory, and says no more than "out of memory" if it cannot.
  initializer,  ///< `wp_init`.
};

Role role_of(std::string_view name);

/// Whether the native builds its object from nothing, whatever state that was in.
bool builds_anew(std::string_view name);

/// Whether the native rewrites its input, so that a call which failed partway cannot be made again.
bool works_in_place(std::string_view name);

/// Whether the native writes a sparse matrix, and so may ask for scratch with that half written.
bool writes_matrix(std::string_view name);

/// Whether the native only reads a property of a volume, which may be on the host. It never sorts or scans.
bool describes_a_volume(std::string_view name);

using FindSymbol = FunctionRef<void*(const std::string& name)>;

/// The function that ends the kind of object that `name` is about: `wp_hash_grid_destroy_device` for
/// `wp_hash_grid_update_device`. Null if there is none.
void* destructor_for(std::string_view name, FindSymbol find);

/// Warp tags its own allocations, as in `(native:sort)`. The sort keeps its scratch from one call to the
/// next.
bool is_cache_tag(std::string_view tag);

/// Whether the tag names a kind of object, and so a buffer that nothing but that object keeps.
bool is_object_tag(std::string_view tag, FindSymbol find);

}  // namespace vramguard::warp
