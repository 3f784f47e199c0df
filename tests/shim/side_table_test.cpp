#include "shim/accounts/side_table.hpp"

#include <gtest/gtest.h>

namespace vramguard {
namespace {

CUdeviceptr holder_of(const SideTable& table, CUdeviceptr address) {
  return table.find(address).value_or(Allocation{}).address;
}

TEST(SideTable, FindsTheAllocationAroundAnAddress) {
  SideTable table;
  table.insert({.address = 1000, .bytes = 100});
  table.insert({.address = 1100, .bytes = 1});
  EXPECT_EQ(holder_of(table, 999), 0);
  EXPECT_EQ(holder_of(table, 1000), 1000);
  EXPECT_EQ(holder_of(table, 1099), 1000);
  EXPECT_EQ(holder_of(table, 1100), 1100);
  EXPECT_EQ(holder_of(table, 1101), 0);
  EXPECT_FALSE(table.remove(1001));
  EXPECT_TRUE(table.remove(1000));
  EXPECT_EQ(holder_of(table, 1000), 0);
}

TEST(SideTable, KeepsOldAndNewEntriesAlike) {
  SideTable table;
  for (CUdeviceptr address = 100; address <= 300'000; address += 100)
    table.insert({.address = address, .bytes = 10});
  EXPECT_EQ(table.device_bytes(), 30'000);
  for (CUdeviceptr address = 100; address <= 300'000; address += 100) {
    EXPECT_EQ(holder_of(table, address + 9), address);
    EXPECT_EQ(holder_of(table, address + 10), 0);
    EXPECT_TRUE(table.remove(address));
  }
  EXPECT_EQ(table.device_bytes(), 0);
}

TEST(SideTable, AnAddressThatIsGivenOutAgainReplacesItsEntry) {
  SideTable table;
  table.insert({.address = 100, .bytes = 10});
  table.insert({.address = 100, .bytes = 7});
  EXPECT_EQ(table.device_bytes(), 7);
  EXPECT_TRUE(table.remove(100));
  EXPECT_FALSE(table.remove(100));
}

TEST(SideTable, AddsUpEachDeviceAndSite) {
  record::SiteBlock figures{};
  const Site site{&figures};
  SideTable table;
  table.insert({.address = 100, .bytes = 10, .site = &site});
  table.insert({.address = 200, .bytes = 15, .site = &site, .kind = Kind::pool});
  table.insert({.address = 300, .bytes = 70, .site = &site, .kind = Kind::vmm, .is_view = true});
  table.insert({.address = 400, .bytes = 99, .device = 1});
  table.insert({.address = 500, .bytes = 40, .site = &site, .place = Place::loan});
  table.insert_handle({.address = 100, .bytes = 5, .kind = Kind::array});
  EXPECT_EQ(table.tally(0).outright(), 15);
  EXPECT_EQ(table.tally(0)[Kind::pool], 15);
  EXPECT_EQ(table.tally(1).outright(), 99);
  table.remove(100);
  EXPECT_EQ(figures.live_bytes.get(), 15);
  EXPECT_EQ(figures.peak_bytes.get(), 25);
  EXPECT_EQ(figures.lent_bytes.get(), 40);
}

TEST(SideTable, AClaimBecomesItsAllocationInOneStep) {
  SideTable table;
  EXPECT_TRUE(table.claim(0, 60, 100));
  EXPECT_FALSE(table.claim(0, 41, 100));
  EXPECT_FALSE(table.claim(0, UINT64_MAX, 100));
  table.insert({.address = 100, .bytes = 60}, 60);
  EXPECT_TRUE(table.claim(0, 40, 100));
}

TEST(Libraries, AreFoundByAnyOfTheirAddresses) {
  const Library& program = library_of(reinterpret_cast<void*>(&holder_of));
  EXPECT_EQ(program.name, "unit_tests");
  EXPECT_EQ(&library_of(reinterpret_cast<void*>(&library_of)), &program);
  EXPECT_EQ(library_of(&program).name, "generated code");
}

}  // namespace
}  // namespace vramguard
