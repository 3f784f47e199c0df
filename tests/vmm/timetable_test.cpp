// Programs of the shapes that people run, on a device whose moves take no time. A move that the timetable has
// not made by the time that work needs it is a miss.
#include "vmm/placement/timetable.hpp"

#include <gtest/gtest.h>

#include <map>

namespace vramguard::vmm {
namespace {

/// An extent is four bytes here.
class ModelDevice {
 public:
  explicit ModelDevice(size_t frames) : spare_(frames) {}

  /// The lowest addresses that will do, as a caching allocator would.
  Buffer allocate(uint64_t bytes) {
    uint64_t offset = 0;
    for (const auto& [start, length] : taken_) {
      if (start - offset >= bytes) break;
      offset = start + length;
    }
    taken_[offset] = bytes;
    for_each_extent(kBytes, offset, bytes, [&](uint32_t extent, uint64_t part) {
      extents_.resize(std::max<size_t>(extents_.size(), extent + 1));
      extents_[extent].live_bytes += part;
    });
    return {++ids_, offset, bytes};
  }

  void free(const Buffer& buffer) {
    taken_.erase(buffer.offset);
    for_each_extent(kBytes, buffer.offset, buffer.bytes,
                    [&](uint32_t extent, uint64_t part) { extents_[extent].live_bytes -= part; });
    timetable.note_end(buffer.id);
  }

  void submit(uint64_t kind, const std::vector<Operand>& operands) {
    timetable.note(kind, operands);
    if (timetable.is_outdated()) timetable.plan(extents_, spare_);
    std::vector<uint32_t> needed;
    for (const Operand& operand : operands) {
      for_each_extent(
          kBytes, operand.buffer.offset, operand.buffer.bytes,
          [&](uint32_t extent, uint64_t /*part*/) { extents_[needed.emplace_back(extent)].is_held = true; });
    }
    for (const uint32_t extent : needed) {
      if (extents_[extent].on_device) continue;
      timetable.note_miss(extent);
      misses += has_data_[extent] ? 1 : 0;
      if (spare_ == 0) send_out(timetable.victim(extents_).value_or(UINT32_MAX));
      bring_in(extent);
    }
    for (const uint32_t extent : needed) extents_[extent].is_held = false;
    follow_timetable();
  }

  /// A few kernels on small buffers follow each, as in a real program.
  void launch(uint64_t kind, const std::vector<Operand>& operands) {
    submit(kind, operands);
    for (uint64_t small = 0; small < 3; ++small) submit(100 + small, {});
  }

  Timetable timetable{kBytes};
  size_t misses = 0;  ///< That had data to wait for.
  size_t copies_in = 0;

 private:
  static constexpr uint64_t kBytes = 4;

  void follow_timetable() {
    const auto look = [&](uint32_t extent) { return extents_[extent]; };
    while (true) {
      if (const auto coming = spare_ > 0 ? timetable.arrival(look) : std::nullopt) {
        bring_in(*coming);
      } else if (const auto leaving = timetable.departure(look)) {
        send_out(*leaving);
      } else {
        return;
      }
    }
  }

  void send_out(uint32_t extent) {
    ASSERT_TRUE(std::exchange(extents_.at(extent).on_device, false));
    ASSERT_FALSE(extents_[extent].is_held);
    has_data_[extent] = extents_[extent].live_bytes > 0;
    ++spare_;
    timetable.note_departure(extent);
  }

  void bring_in(uint32_t extent) {
    ASSERT_FALSE(std::exchange(extents_[extent].on_device, true));
    --spare_;
    copies_in += has_data_[extent] ? 1 : 0;
    timetable.note_arrival(extent, has_data_[extent]);
  }

  size_t spare_;
  uint64_t ids_ = 0;
  std::map<uint64_t, uint64_t> taken_;
  std::vector<Occupancy> extents_;
  std::map<uint32_t, bool> has_data_;
};

/// Thirty layers, each with an extent of weights and one of the optimiser's state. At length 8 their
/// activations take 60 more, and the device has 85.
class TimetableTest : public testing::Test {
 protected:
  static constexpr size_t kLayers = 30;

  TimetableTest() {
    for (size_t layer = 0; layer < 2 * kLayers; ++layer) kept.push_back(device.allocate(4));
  }

  /// Which kernel a product is, and whether it takes a second one, depend on the length.
  Buffer multiply(uint64_t kind, const Buffer& weight, const Buffer& input, uint64_t length) {
    const Buffer output = device.allocate(length);
    device.launch(kind + 10 * (length % 2), {{weight, false}, {input, false}, {output}});
    if (length % 3 == 0) device.launch(4, {{output}});
    return output;
  }

  std::vector<Buffer> forward(uint64_t length, bool keeps_activations) {
    std::vector<Buffer> activations{device.allocate(length)};
    device.launch(0, {{activations[0]}});
    for (size_t layer = 0; layer < kLayers; ++layer) {
      activations.push_back(multiply(1, kept[layer], activations.back(), length));
      if (!keeps_activations) device.free(activations[layer]);
    }
    return activations;
  }

  void evaluate(uint64_t length) { device.free(forward(length, false).back()); }

  void train(uint64_t length, size_t batches = 1) {
    for (size_t batch = 0; batch < batches; ++batch) {
      const std::vector<Buffer> activations = forward(length, true);
      Buffer gradient = activations.back();
      for (size_t layer = kLayers; layer-- > 0;) {
        device.launch(5, {{activations[layer], false}, {gradient}});
        device.free(activations[layer]);
        device.free(std::exchange(gradient, multiply(2, kept[layer], gradient, length)));
      }
      device.free(gradient);
    }
    for (size_t layer = 0; layer < kLayers; ++layer)
      device.launch(3, {{kept[layer]}, {kept[kLayers + layer]}});
  }

  /// The share of the extents that `run` has copied in that work had to wait for.
  template <class Run>
  double share_missed(Run run) {
    device.misses = device.copies_in = 0;
    run();
    EXPECT_GT(device.copies_in, 0);
    std::printf("%zu of %zu missed\n", device.misses, device.copies_in);
    return static_cast<double>(device.misses) / static_cast<double>(device.copies_in);
  }

  void warm_up() {
    for (int step = 0; step < 4; ++step) train(8);
  }

  ModelDevice device{85};
  std::vector<Buffer> kept;
};

TEST_F(TimetableTest, AFirstStepMissesAllAndARepeatedOneNothing) {
  EXPECT_EQ(share_missed([&] { train(12); }), 1);
  warm_up();
  EXPECT_EQ(share_missed([&] { train(8); }), 0);
  EXPECT_LE(device.copies_in, 1.3 * (122 - 85));  // Little more than the overflow.
}

// Sending out the least recently used would copy all ten in each round.
TEST(Timetable, ALoopOfAFewLargeKernelsCopiesLittleMoreThanItsOverflow) {
  ModelDevice device(80);
  std::vector<Buffer> buffers(10);
  for (Buffer& buffer : buffers) buffer = device.allocate(40);
  for (int round = 0; round < 20; ++round) {
    if (round == 10) device.copies_in = 0;
    for (const Buffer& buffer : buffers) device.submit(1, {{buffer}});
  }
  EXPECT_EQ(device.timetable.period(), 10);
  EXPECT_LE(device.copies_in, 10 * 45);
}

TEST_F(TimetableTest, LengthsThatVaryAreFollowed) {
  warm_up();
  EXPECT_LT(share_missed([&] {
              for (const uint64_t length : {7, 9, 6, 8, 5, 9, 7, 6}) train(length);
            }),
            0.25);
}

TEST_F(TimetableTest, AnOversizedBatchSlowsOnlyItself) {
  warm_up();
  train(20);
  EXPECT_LT(share_missed([&] { train(8); }), 0.1);
  share_missed([&] { train(8); });
  EXPECT_LE(device.copies_in, 1.3 * (122 - 85));
}

TEST_F(TimetableTest, TrainingIsTakenUpAgainAfterAnEvaluation) {
  warm_up();
  for (int batch = 0; batch < 5; ++batch) evaluate(8);
  train(8);
  EXPECT_LT(share_missed([&] { train(8); }), 0.1);
}

TEST_F(TimetableTest, GradientsThatAccumulateMakeOneLongPeriod) {
  for (int step = 0; step < 3; ++step) train(8, 4);
  EXPECT_LT(share_missed([&] { train(8, 4); }), 0.05);
  EXPECT_GT(device.timetable.period(), kLayers * 3 * 4 * 4);
}

TEST_F(TimetableTest, ACacheThatGrowsIsFollowedAndWeightsAreOnlyRead) {
  std::vector<Buffer> caches;
  caches.reserve(kLayers);
  for (size_t layer = 0; layer < kLayers; ++layer) caches.push_back(device.allocate(4));
  const auto generate = [&](uint64_t first, uint64_t end) {
    for (uint64_t token = first; token < end; ++token) {
      for (size_t layer = 0; layer < kLayers; ++layer) {
        device.launch(6, {{kept[kLayers + layer], false}});
        device.free(std::exchange(caches[layer], multiply(1, kept[layer], caches[layer], 4 + token / 4)));
      }
    }
  };
  generate(0, 4);
  // Nothing tells where a cache of a new size will land, nor so which neighbours it will need.
  EXPECT_LT(share_missed([&] { generate(4, 16); }), 0.4);
  EXPECT_TRUE(device.timetable.is_only_read(0));
  EXPECT_FALSE(device.timetable.is_only_read(static_cast<uint32_t>(caches[0].offset / 4)));
}

}  // namespace
}  // namespace vramguard::vmm
