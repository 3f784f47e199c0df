#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.hpp"

namespace vramguard {

/// A device that the simulated driver can play.
struct SimDevice {
  std::string_view model;
  uint64_t total_bytes;
  bool integrated;
};

/// Reads `DEVICE[:SIZE]`, or several of them with commas between.
Result<std::vector<SimDevice>> parse_sim_devices(std::string_view text);

/// The UUID of the simulated card at that index, as NVML and `nvidia-smi` write it.
std::string sim_card_uuid(size_t card);

/// The cards that a value of `CUDA_VISIBLE_DEVICES` shows, in its order. As with the driver, the list ends at
/// the first entry that is neither an index nor the start of one card's UUID, null shows all, and a card that
/// is named twice is an error.
std::optional<std::vector<size_t>> visible_cards(size_t count, const char* setting);

}  // namespace vramguard
