#include "shim/warp/id_search.hpp"

namespace vramguard::warp {
namespace {

/// A million ids. Larger arrays are not searched.
constexpr size_t kLargestArrayOfIds = 8 * kMiB;
constexpr std::chrono::seconds kSearchTimeout{10};

struct Stretch {
  CUdeviceptr address = 0;
  size_t bytes = 0;
};

/// Without an array struct to go by, only an allocation of Warp's own is known to be one array.
Stretch stretch_behind(Core& core, const Pointer& pointer, std::span<const Quarantine::Mark> marks) {
  const auto memory = pointer.id_bytes > 0 ? core.accounts.table.find(pointer.address) : std::nullopt;
  if (!memory) return {};
  if (pointer.id_bytes != Pointer::kUnknown) {
    const size_t rest = memory->address + memory->bytes - pointer.address;
    return {pointer.address, std::min(pointer.id_bytes, rest - rest % sizeof(uint64_t))};
  }
  const bool is_warps = std::ranges::count(marks, memory->site->library, &Quarantine::Mark::warp) > 0;
  return is_warps && memory->bytes % sizeof(uint64_t) == 0 ? Stretch{memory->address, memory->bytes}
                                                           : Stretch{};
}

/// Returns false if the stream stays busy. Asking would break a capture of that stream, and asking the legacy
/// stream would break any.
bool wait_for_earlier_work(Core& core, CUstream stream) {
  const Driver& driver = core.driver;
  const bool can_ask = stream != nullptr && stream != CU_STREAM_LEGACY && !driver.is_capturing(stream);
  bool is_busy = false;
  poll_until(kSearchTimeout, [&] {
    is_busy = can_ask && driver.cuStreamQuery(stream) == CUDA_ERROR_NOT_READY;
    if (!is_busy)
      core.captures.while_none(
          [&] { is_busy = driver.cuStreamQuery(CU_STREAM_LEGACY) == CUDA_ERROR_NOT_READY; });
    return !is_busy;
  });
  return !is_busy;
}

/// On a stream of its own, which disturbs no capture. Empty if the driver will not read it.
std::vector<uint64_t> read_words(Core& core, const Stretch& array) {
  const Driver& driver = core.driver;
  std::vector<uint64_t> words(array.bytes / sizeof(uint64_t));
  CUstream side = nullptr;
  if (driver.cuStreamCreate(&side, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS) return {};
  const auto read = [&] {
    const CUresult status = driver.cuMemcpyDtoHAsync(words.data(), array.address, array.bytes, side);
    return status == CUDA_SUCCESS ? driver.cuStreamSynchronize(side) : status;
  };
  if (core.submit(read) != CUDA_SUCCESS) words.clear();
  driver.cuStreamDestroy(side);
  return words;
}

}  // namespace

std::optional<std::string> search_for_ids(Core& core, std::span<const Pointer> pointers, CUstream stream,
                                          std::span<const Quarantine::Mark> marks) {
  static constinit std::atomic<bool> has_warned{false};
  const auto sought = std::ranges::find_if(marks, &Quarantine::Mark::is_sought_in_arrays);
  if (sought == marks.end()) return std::nullopt;
  for (const Pointer& pointer : pointers) {
    const Stretch array = stretch_behind(core, pointer, marks);
    if (array.bytes == 0 || array.bytes > kLargestArrayOfIds ||
        core.accounts.quarantine.holds_no_id(array.address, array.bytes))
      continue;
    const RelaxedCapture relaxed(core.driver);
    if (!wait_for_earlier_work(core, stream))
      return "Its stream stayed busy, so its arrays could not be searched for an id. " + sought->message;
    const std::vector<uint64_t> words = read_words(core, array);
    for (const Quarantine::Mark& mark : marks) {
      if (mark.is_sought_in_arrays() && std::ranges::count(words, mark.address) > 0) return mark.message;
    }
    if (!words.empty()) core.accounts.quarantine.note_no_id(array.address, array.bytes);
    if (!has_warned.exchange(true))
      config().log.warn("launches are slower while their arrays are searched for an object's id. " +
                        sought->message);
  }
  return std::nullopt;
}

}  // namespace vramguard::warp
