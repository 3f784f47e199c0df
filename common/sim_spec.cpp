#include "common/sim_spec.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "common/sizes.hpp"
#include "common/text.hpp"

namespace vramguard {
namespace {

constexpr std::array<SimDevice, 3> kModels{{
    {"l4", 23'034 * kMiB, false},
    {"h100", 81'559 * kMiB, false},
    {"gb10", 126'700 * kMiB, true},
}};

Error unknown_model() { return {"expected l4, h100 or gb10, with an optional size as in l4:2GiB"}; }

Result<SimDevice> parse_device(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string model = lowercase(trim(text.substr(0, colon)));
  const auto* known = std::ranges::find(kModels, model, &SimDevice::model);
  if (known == kModels.end()) return unknown_model();

  SimDevice device = *known;
  if (colon == std::string_view::npos) return device;
  const auto size = parse_size(text.substr(colon + 1));
  if (!size) return size.error();
  device.total_bytes = size->of(known->total_bytes);
  if (device.total_bytes == 0) return Error{"a simulated device needs a size above zero"};
  return device;
}

std::optional<size_t> card_named(std::string_view name, size_t count) {
  if (const auto index = parse_count(name)) return *index < count ? index : std::nullopt;
  std::vector<size_t> matches;
  for (size_t card = 0; card < count && name.starts_with("GPU-"); ++card) {
    if (sim_card_uuid(card).starts_with(name)) matches.push_back(card);
  }
  return matches.size() == 1 ? std::optional(matches.front()) : std::nullopt;
}

}  // namespace

Result<std::vector<SimDevice>> parse_sim_devices(std::string_view text) {
  std::vector<SimDevice> devices;
  for (const std::string_view piece : split(text, ',')) {
    const auto device = parse_device(piece);
    if (!device) return device.error();
    devices.push_back(*device);
  }
  if (devices.empty()) return unknown_model();
  return devices;
}

std::string sim_card_uuid(size_t card) {
  return "GPU-73696d" + to_hex(card, 2) + "-0000-0000-0000-000000000000";
}

std::optional<std::vector<size_t>> visible_cards(size_t count, const char* setting) {
  std::vector<size_t> cards(setting == nullptr ? count : 0);
  std::iota(cards.begin(), cards.end(), 0);
  for (const std::string_view name : split(setting != nullptr ? setting : "", ',')) {
    const auto card = card_named(trim(name), count);
    if (!card) break;
    if (std::ranges::count(cards, *card) > 0) return std::nullopt;
    cards.push_back(*card);
  }
  return cards;
}

}  // namespace vramguard
