#include "shim/accounts/caches.hpp"

#include "common/sizes.hpp"
#include "cuda/driver.hpp"
#include "record/naming.hpp"
#include "shim/accounts/tensors.hpp"

namespace vramguard {
namespace {

/// For each device, the bytes plus one. Zero until PyTorch has reported any.
constinit std::array<std::atomic<uint64_t>, kMostDevices> pytorch_in_use{};

}  // namespace

[[gnu::hot]] void note_pytorch_in_use(CUdevice device, uint64_t bytes, const void* block) noexcept {
  pytorch_in_use[index_of(device)].store(bytes + 1, std::memory_order_relaxed);
  if (Tensors* tensors = Tensors::of_this_process())
    ignore_exceptions([&] { tensors->note_change(device, bytes, block); });
}

Caches measure_caches(const Sites& sites, CUdevice device) {
  Caches caches;
  uint64_t held_by_pytorch = 0;
  sites.for_each([&](const Site& site) {
    const record::SiteBlock& figures = *site.figures;
    if (figures.device != device || figures.place != Place::device || figures.kind == Kind::graph) return;
    const uint64_t bytes = figures.live_bytes.get();
    if (site.is_pytorch_cache) held_by_pytorch += bytes;
    if (site.holder == kJax) caches.held_by_jax += bytes;
    if (site.holder == kCuPy && figures.kind == Kind::plain) caches.held_by_cupy += bytes;
  });
  if (const uint64_t stored = pytorch_in_use[index_of(device)].load(std::memory_order_relaxed))
    caches.idle_in_pytorch = less_or_zero(held_by_pytorch, stored - 1);
  return caches;
}

}  // namespace vramguard
