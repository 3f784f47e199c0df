#include "vmm/engine/copies.hpp"

namespace vramguard::vmm {
namespace {

bool follows(const Move& move, const Move& before) {
  return move.parts.empty() && before.parts.empty() &&
         move.range.address == before.range.address + before.range.bytes &&
         move.slot.block == before.slot.block &&
         (move.slot.address == 0 || move.slot.address == before.slot.address + before.range.bytes);
}

/// Later work on `later` waits for what is on `earlier` now.
Status order(const Driver& driver, CUstream earlier, CUstream later) {
  Event point(driver);
  const CUresult status = point.record(earlier);
  return check(driver, status != CUDA_SUCCESS ? status : point.precede(later),
               "cannot order the two streams");
}

CUresult queue_part(const Driver& driver, CUstream stream, Direction direction, const Move& move, Part part,
                    int fill) {
  const CUdeviceptr address = move.range.address + part.offset;
  const CUdeviceptr slot = move.slot.address + part.offset;
  if (direction == Direction::out) return driver.cuMemcpyAsync(slot, address, part.bytes, stream);
  if (move.slot.address != 0) return driver.cuMemcpyAsync(address, slot, part.bytes, stream);
  return driver.cuMemsetD32Async(address, static_cast<unsigned>(fill), part.bytes / sizeof fill, stream);
}

}  // namespace

Status check_not_captured(const Driver& driver, const Streams& streams) {
  if (streams.users == nullptr || !driver.is_capturing(streams.users)) return {};
  return {CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
          "the compute stream is being captured; end the capture first, and pin a graph's pages before it "
          "begins"};
}

// Waiting for a stream leaves out the default stream's later work. Waiting for an event on it does not.
Status wait_for_users(const Driver& driver, const Streams& streams) {
  if (streams.users == nullptr) return {};
  Event turn(driver);
  CUresult status = turn.record(streams.users);
  if (status == CUDA_SUCCESS) status = turn.synchronize();
  const CUresult own = driver.cuStreamSynchronize(streams.users);
  return check(driver, own != CUDA_SUCCESS ? own : status, "the compute stream failed");
}

Status queue_copies(const Driver& driver, const Streams& streams, Direction direction,
                    std::span<const Move> moves, int fill, Event& done) {
  VRAMGUARD_TRY(check_not_captured(driver, streams));
  CUstream stream = streams.of(direction);
  if (streams.users != nullptr && direction == Direction::out)
    VRAMGUARD_TRY(order(driver, streams.users, stream));

  CUresult status = CUDA_SUCCESS;
  for (size_t first = 0, end = 1; first < moves.size() && status == CUDA_SUCCESS; first = end++) {
    const Move& move = moves[first];
    size_t bytes = move.range.bytes;
    while (end < moves.size() && follows(moves[end], moves[end - 1])) bytes += moves[end++].range.bytes;
    const Part whole{0, bytes};
    for (const Part& part : move.parts.empty() ? std::span(&whole, 1) : std::span(move.parts)) {
      if (status == CUDA_SUCCESS) status = queue_part(driver, stream, direction, move, part, fill);
    }
  }
  if (status == CUDA_SUCCESS) status = done.record(stream);
  if (status == CUDA_SUCCESS && streams.users != nullptr && direction == Direction::in)
    status = done.precede(streams.users);
  if (status != CUDA_SUCCESS) driver.cuStreamSynchronize(stream);
  return check(driver, status, "cannot queue a page's copy");
}

Status wait_for_copies(const Driver& driver, CUstream stream, const Event& done) {
  const CUresult status = done.synchronize();
  if (status != CUDA_SUCCESS) driver.cuStreamSynchronize(stream);
  return check(driver, status, "a page's copy failed");
}

}  // namespace vramguard::vmm
