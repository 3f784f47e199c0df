// Moves under closed work, on a driver that fails.
#include "tests/shim/spill/spill_fixture.hpp"

namespace vramguard::spill {
namespace {

class OverlapTest : public SpillTest {
 protected:
  Overlap& overlap() const { return spill.devices.find(0)->overlap; }

  void begin_overlap() const {
    while (!overlap().is_on()) overlap().note_closed_kernel();
  }

  /// Each block's number, as closed work that needs all of that block finds it.
  void read_each(const std::vector<CUdeviceptr>& blocks) {
    for (size_t i = 0; i < blocks.size(); ++i) {
      uint64_t word = 0;
      const Work work{stream, Transfer{{blocks[i], 0}, kExtent}};
      EXPECT_OK(spill.scheduler.submit(
          work, [&] { return cuMemcpyDtoHAsync(&word, blocks[i], sizeof word, stream); }));
      EXPECT_EQ(word, i + 1);
    }
  }

  CUresult open_work() {
    return spill.scheduler.submit([] { return CUDA_SUCCESS; });
  }
};

TEST_F(OverlapTest, AMoveThatFailsAnywhereLosesNothing) {
  const auto blocks = numbered(6);
  for (const char* name : {"cuMemAddressReserve", "cuMemUnmap", "cuMemMap", "cuMemSetAccess", "cuMemcpyAsync",
                           "cuEventSynchronize"}) {
    for (int nth = 0; nth < (name == std::string("cuMemAddressReserve") ? 1 : 3); ++nth) {
      SCOPED_TRACE(std::string(name) + " " + std::to_string(nth));
      begin_overlap();
      faults.has_failed = false;
      faults.arm(name, nth);
      for (int round = 0; round < 4 && !faults.has_failed; ++round) read_each(blocks);
      faults.arm("", 0);
      EXPECT_TRUE(faults.has_failed);
      read_each(blocks);
      EXPECT_OK(open_work());
      expect_numbered(blocks);
    }
  }
}

TEST_F(OverlapTest, OpenWorkIsRefusedWhileAnExtentCannotBeMapped) {
  const auto blocks = numbered(6);
  begin_overlap();
  read_each(blocks);
  overlap().halt();
  faults.arm("cuMemMap", 0);
  EXPECT_EQ(open_work(), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_OK(open_work());
  expect_numbered(blocks);
}

TEST_F(OverlapTest, TheDriverGetsFramesWithNoStall) {
  const auto blocks = numbered(6);
  begin_overlap();
  const uint64_t held = core.accounts.table.device_bytes();
  EXPECT_TRUE(spill.scheduler.make_room(0, 2 * kExtent, Urgency::for_speed));
  EXPECT_TRUE(overlap().is_on());
  EXPECT_EQ(held - core.accounts.table.device_bytes(), 2 * kExtent);
  read_each(blocks);
}

}  // namespace
}  // namespace vramguard::spill
