#include "common/sizes.hpp"

#include <array>
#include <limits>

#include "common/text.hpp"

namespace vramguard {
namespace {

using Wide = __uint128_t;

constexpr uint64_t kMillion = 1'000'000;
constexpr size_t kMostDecimals = 18;

std::optional<uint64_t> unit_bytes(std::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 1;
  const size_t rank = std::string_view("kmgtpe").find(unit.front());
  const std::string_view suffix = unit.substr(1);
  if (rank == std::string_view::npos) return std::nullopt;
  if (!suffix.empty() && suffix != "i" && suffix != "ib" && suffix != "b") return std::nullopt;
  uint64_t bytes = 1;
  for (size_t i = 0; i <= rank; ++i) bytes *= suffix == "b" ? 1000 : kKiB;
  return bytes;
}

/// `number * unit`, rounded down, without floating point.
std::optional<Wide> scale(std::string_view number, uint64_t unit) {
  const size_t point = std::min(number.find('.'), number.size());
  const std::string_view whole = number.substr(0, point);
  const std::string_view decimals = number.substr(std::min(point + 1, number.size()));
  if (whole.empty() && decimals.empty()) return std::nullopt;
  if (decimals.find('.') != std::string_view::npos) return std::nullopt;

  const auto units = whole.empty() ? 0 : parse_count(whole);
  if (!units) return std::numeric_limits<Wide>::max();
  Wide numerator = 0;
  Wide denominator = 1;
  for (const char digit : decimals.substr(0, kMostDecimals)) {
    numerator = numerator * 10 + static_cast<unsigned>(digit - '0');
    denominator *= 10;
  }
  return Wide{*units} * unit + numerator * unit / denominator;
}

}  // namespace

uint64_t Size::of(uint64_t whole) const {
  return is_share_ ? static_cast<uint64_t>(Wide{whole} * amount_ / kMillion) : amount_;
}

Result<Size> parse_size(std::string_view text) {
  const std::string spelled = lowercase(trim(text));
  const size_t digits = std::min(spelled.find_first_not_of("0123456789."), spelled.size());
  const std::string_view number = std::string_view(spelled).substr(0, digits);
  const std::string_view unit = trim(std::string_view(spelled).substr(digits));
  const bool is_share = unit == "%";

  const auto factor = is_share ? kMillion / 100 : unit_bytes(unit);
  const auto amount = factor ? scale(number, *factor) : std::nullopt;
  if (!amount || (factor == 1 && number.find('.') != std::string_view::npos)) {
    return Error{"expected a size such as 8GiB, 8G, 8Gi (binary), 8GB (decimal), 1.5GiB, plain bytes or 50%"};
  }
  if (is_share) {
    if (*amount > kMillion) return Error{"a share runs from 0% to 100%"};
    return Size::parts_per_million(static_cast<uint64_t>(*amount));
  }
  // Nobody means 24 bytes by `24`, or 24 KiB by the `24576` that nvidia-smi shows.
  if (unit.empty() && *amount > 0 && *amount < kMiB) {
    const std::string count(number);
    return Error{"the size needs a unit, as in " + count + "GiB, " + count + "MiB or, for bytes, " + count +
                 "B"};
  }
  if (*amount > std::numeric_limits<int64_t>::max()) return Error{"a size must be under 8EiB"};
  return Size::bytes(static_cast<uint64_t>(*amount));
}

std::string format_size(uint64_t bytes) {
  if (bytes < kKiB) return std::to_string(bytes) + (bytes == 1 ? " byte" : " bytes");
  static constexpr std::array kUnits{" KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
  size_t rank = 0;
  uint64_t unit = kKiB;
  for (; bytes / unit >= kKiB; unit *= kKiB) ++rank;

  const auto tenths = static_cast<uint64_t>((Wide{bytes} * 10 + unit / 2) / unit);
  if (tenths >= 1000 || tenths % 10 == 0) return std::to_string((tenths + 5) / 10) + kUnits[rank];
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + kUnits[rank];
}

}  // namespace vramguard
