#include "common/sizes.hpp"

#include <gtest/gtest.h>

#include "common/durations.hpp"

namespace vramguard {
namespace {

uint64_t parsed(std::string_view text) { return parse_size(text)->of(1000); }

TEST(Sizes, ReadsEverySpelling) {
  for (const char* binary : {"8GiB", "8G", "8Gi", "8g", " 8 gib ", "8192MiB", "8589934592", "8589934592B"}) {
    EXPECT_EQ(parsed(binary), 8 * kGiB) << binary;
  }
  EXPECT_EQ(parsed("8GB"), 8'000'000'000);
  EXPECT_EQ(parsed("1.5 gib"), 1536 * kMiB);
  EXPECT_EQ(parsed(".5k"), 512);
  EXPECT_EQ(parsed("0"), 0);
  EXPECT_EQ(parsed("50%"), 500);
  EXPECT_EQ(parsed("12.5 %"), 125);
}

TEST(Sizes, ReadsWhatItPrints) {
  for (const uint64_t bytes : {uint64_t{0}, uint64_t{1}, uint64_t{512}, 1536 * kMiB}) {
    const auto again = parse_size(format_size(bytes));
    ASSERT_TRUE(again) << bytes;
    EXPECT_EQ(again->of(0), bytes);
  }
}

TEST(Sizes, ReadsTheLargestUnitThatItPrints) {
  ASSERT_EQ(format_size(1461846159999999999), "1.3 EiB");
  ASSERT_TRUE(parse_size("1.3 EiB"));
  EXPECT_EQ(parsed("1.3 EiB"), (uint64_t{13} << 60) / 10);
  EXPECT_EQ(parse_size("8EiB").error().message, "a size must be under 8EiB");
}

TEST(Sizes, RefusesTheRest) {
  for (const char* bad : {"", "G", ".", "-1", "+1", "1.5", "1,5G", "1.2.3G", "8GiBs", "8X", "1e9", "0x10",
                          "101%", "8192P", "99999999999999999999999", "8 G B"}) {
    EXPECT_FALSE(parse_size(bad)) << bad;
  }
  EXPECT_NE(parse_size("lots").error().message.find("8GiB"), std::string::npos);
}

TEST(Sizes, ASmallNumberNeedsAUnit) {
  for (const char* bare : {"1", "24", "24576", "1048575"}) EXPECT_FALSE(parse_size(bare)) << bare;
  EXPECT_EQ(parsed("24B"), 24);
  EXPECT_EQ(parsed("1048576"), kMiB);
}

TEST(Durations, ReadsEverySpellingAndRefusesTheRest) {
  for (const char* text : {"90", "90s", " 90 S ", "1.5 min", "1.5m", "90000ms", "0.025h", "9e1"})
    EXPECT_DOUBLE_EQ(parse_duration(text)->count(), 90) << text;
  for (const char* bad : {"", "s", "-1", "nan", "inf", "1,5", "1:30", "1h30m", "90 parsecs", "1e308h"})
    EXPECT_FALSE(parse_duration(bad)) << bad;
}

TEST(Sizes, Formats) {
  EXPECT_EQ(format_size(0), "0 bytes");
  EXPECT_EQ(format_size(1), "1 byte");
  EXPECT_EQ(format_size(1536), "1.5 KiB");
  EXPECT_EQ(format_size(458 * kMiB + 1000), "458 MiB");
  EXPECT_EQ(format_size(21 * kGiB + 410 * kMiB), "21.4 GiB");
  EXPECT_EQ(format_size(UINT64_MAX), "16 EiB");
}

}  // namespace
}  // namespace vramguard
