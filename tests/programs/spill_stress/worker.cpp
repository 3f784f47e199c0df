#include "tests/programs/spill_stress/worker.hpp"

#include <algorithm>
#include <mutex>
#include <utility>

namespace stress {
namespace {

constexpr size_t kBlockBytes = size_t{1} << 20;
constexpr size_t kBlockWords = kBlockBytes / sizeof(uint32_t);
constexpr size_t kLargest = 48;
constexpr size_t kHostBlocks = 3;
constexpr size_t kMostGraphs = 4;
constexpr int kCaptureShare = 400;  ///< Each thread captures for one part in so many of the time.

/// A simulated fill or copy really touches every byte.
size_t longest_copy() { return is_simulated() ? kHostBlocks : kLargest; }

/// Spill overlaps moves only with closed work that goes on for a while. So all threads keep to that for a
/// part of the time, and each change between the two finds them in the middle of their work.
bool may_open() {
  const auto phase = std::chrono::milliseconds(is_simulated() ? 500 : 200);
  return Clock::now().time_since_epoch() / phase % 3 == 0;
}

}  // namespace

CUdeviceptr Worker::Piece::address() const { return buffer->address + first * kBlockBytes; }
size_t Worker::Piece::bytes() const { return count * kBlockBytes; }

void Worker::Piece::expect(Pattern pattern) const {
  std::ranges::fill(blocks(), Pattern{});
  expect_added(pattern);
}

void Worker::Piece::expect_added(Pattern pattern) const {
  for (Pattern& block : blocks()) {
    block = {block.first + pattern.first, block.step + pattern.step};
    pattern = pattern.from(kBlockWords);
  }
}

Worker::Worker(size_t blocks, uint64_t seed, std::shared_mutex& captures, Counts& counts)
    : budget_(blocks),
      random_(seed),
      captures_(captures),
      counts_(counts),
      pageable_(kHostBlocks * kBlockWords),
      buffers_(blocks) {
  const std::shared_lock no_capture(captures_);
  kernel_.load();
  for (size_t i = 1; i < streams_.size(); ++i)
    must(cuStreamCreate(&streams_[i], i % 2 == 0 ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING));
  for (CUstream& stream : capture_streams_) must(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  for (CUevent* event : {&event_, &uploaded_}) must(cuEventCreate(event, CU_EVENT_DISABLE_TIMING));
  must(cuMemAllocHost(reinterpret_cast<void**>(&pinned_), kHostBlocks * kBlockBytes));
  must(cuMemAlloc(&table_, blocks * sizeof(CUdeviceptr)));
  must(cuMemAlloc(&wrong_, sizeof(uint64_t)));
  must(cuMemsetD8Async(wrong_, 0, sizeof(uint64_t), streams_[0]));
  must(cuStreamSynchronize(streams_[0]));
  for (size_t i = 0; i < blocks; ++i)
    buffers_[i] = {.entry = table_ + i * sizeof(CUdeviceptr), .stream = any_stream()};
  while (held_ < budget_) allocate(std::min(any_size(), budget_ - held_));
}

void Worker::step() {
  static constexpr std::array<std::pair<size_t, void (Worker::*)()>, 11> kPercentages{{
      {32, &Worker::change_any},
      {2, &Worker::change_in_legacy_stream},
      {8, &Worker::fill},
      {8, &Worker::copy},
      {6, &Worker::upload},
      {6, &Worker::download},
      {3, &Worker::capture},
      {10, &Worker::replay_any},
      {14, &Worker::check_any},
      {8, &Worker::replace},
      {3, &Worker::synchronize},
  }};
  size_t drawn = below(100);
  for (const auto& [percent, operation] : kPercentages) {
    if (drawn < percent) return (this->*operation)();
    drawn -= percent;
  }
}

void Worker::finish() {
  for (Buffer* buffer : live_) check(*buffer);
  while (!live_.empty()) release(*live_.back());
  const std::shared_lock no_capture(captures_);
  collect_wrong_words();
  must(cuMemFree(table_));
  must(cuMemFree(wrong_));
  must(cuMemFreeHost(pinned_));
  for (CUevent event : {event_, uploaded_}) must(cuEventDestroy(event));
  for (CUstream stream : std::span(streams_).subspan(1)) must(cuStreamDestroy(stream));
  for (CUstream stream : capture_streams_) must(cuStreamDestroy(stream));
  kernel_.unload();
}

Worker::Piece Worker::any_piece(Buffer& buffer, size_t most) {
  const size_t longest = std::min(buffer.blocks.size(), most);
  const size_t count = coin() ? longest : 1 + below(longest);
  return {&buffer, below(buffer.blocks.size() - count + 1), count};
}

size_t Worker::any_size() { return 1 + below(std::clamp<size_t>(budget_ / 2, 1, kLargest)); }

void Worker::order(CUstream first, CUstream then) const {
  if (first == then) return;
  must(cuEventRecord(event_, first));
  must(cuStreamWaitEvent(then, event_, 0));
}

CUstream Worker::hand_over(Buffer& buffer, CUstream to) const {
  order(buffer.stream, to);
  return buffer.stream = to;
}

void Worker::launch(Action action, Piece piece, Pattern pattern, CUstream stream) {
  const bool is_hidden = may_open() && below(3) == 0;
  const uint64_t words = piece.count * kBlockWords;
  const Target target = is_hidden ? Target{piece.buffer->entry, piece.first * kBlockBytes, words}
                                  : Target{0, piece.address(), words};
  kernel_.launch(action, target, pattern, wrong_, stream);
  ++counts_[is_hidden ? "hidden_kernels" : "direct_kernels"];
}

void Worker::compare(Piece piece, const uint32_t* words) {
  uint64_t wrong = 0;
  for (const Pattern block : piece.blocks()) {
    for (size_t n = 0; n < kBlockWords; n += stride()) wrong += words[n] != block.at(n) ? 1 : 0;
    words += kBlockWords;
  }
  counts_["wrong"] += wrong;
}

void Worker::allocate(size_t blocks) {
  Buffer& buffer = *std::ranges::find(buffers_, 0, &Buffer::address);
  CUstream stream = hand_over(buffer, any_stream());
  buffer.is_pooled = coin();
  must(buffer.is_pooled ? cuMemAllocAsync(&buffer.address, blocks * kBlockBytes, stream)
                        : cuMemAlloc(&buffer.address, blocks * kBlockBytes));
  ++counts_[buffer.is_pooled ? "ordered_allocations" : "plain_allocations"];
  must(cuMemcpyHtoDAsync(buffer.entry, &buffer.address, sizeof buffer.address, stream));
  buffer.blocks.resize(blocks);
  live_.push_back(&buffer);
  held_ += blocks;

  const Piece whole{&buffer, 0, blocks};
  const Pattern pattern = any_pattern();
  launch(Action::write, whole, pattern, stream);
  whole.expect(pattern);
}

void Worker::release(Buffer& buffer) {
  for (Graph& graph : graphs_) {
    const bool uses_it =
        std::ranges::any_of(graph.additions, [&](const auto& one) { return one.first.buffer == &buffer; });
    while (uses_it && graph.replays_left > 0) replay(graph);
  }
  if (coin()) check(buffer);
  const std::shared_lock no_capture(captures_);
  if (coin()) {
    must(cuMemFreeAsync(buffer.address, hand_over(buffer, any_stream())));
    ++counts_["ordered_frees"];
  } else {
    if (buffer.is_pooled)
      must(cuStreamSynchronize(buffer.stream));  // Only for plain memory does the free wait.
    must(cuMemFree(buffer.address));
    ++counts_["plain_frees"];
  }
  buffer.address = 0;
  held_ -= buffer.blocks.size();
  std::erase(live_, &buffer);
}

void Worker::replace() {
  const size_t blocks = any_size();
  while (held_ + blocks > budget_) release(any_buffer());
  allocate(blocks);
}

// Most changes add to what is there, so that a lost write stays wrong until a check sees it.
void Worker::change(CUstream stream) {
  const Piece piece = any_piece(any_buffer());
  const Pattern pattern = any_pattern();
  const bool adds = below(8) != 0;
  launch(adds ? Action::add : Action::write, piece, pattern, hand_over(*piece.buffer, stream));
  adds ? piece.expect_added(pattern) : piece.expect(pattern);
  if (stream == CU_STREAM_LEGACY) hand_over(*piece.buffer, any_stream());
}

void Worker::change_in_legacy_stream() {
  const std::shared_lock no_capture(captures_);
  change(CU_STREAM_LEGACY);
  ++counts_["legacy_stream_uses"];
}

void Worker::fill() {
  const Piece piece = any_piece(any_buffer(), longest_copy());
  const auto byte = static_cast<unsigned char>(random_());
  must(cuMemsetD8Async(piece.address(), byte, piece.bytes(), hand_over(*piece.buffer, any_stream())));
  piece.expect({byte * 0x01010101U, 0});
  ++counts_["fills"];
}

void Worker::copy() {
  Buffer& source = any_buffer();
  const Piece to = any_piece(any_buffer(), std::min(source.blocks.size(), longest_copy()));
  if (to.buffer == &source) return;
  const Piece from{&source, below(source.blocks.size() - to.count + 1), to.count};
  CUstream stream = hand_over(source, hand_over(*to.buffer, any_stream()));
  must(cuMemcpyDtoDAsync(to.address(), from.address(), to.bytes(), stream));
  std::ranges::copy(from.blocks(), to.blocks().begin());
  ++counts_["device_copies"];
}

void Worker::upload() {
  const Piece piece = any_piece(any_buffer(), kHostBlocks);
  const Pattern pattern = any_pattern();
  const bool is_pinned = coin();
  CUstream stream = hand_over(*piece.buffer, any_stream());
  uint32_t* const words = is_pinned ? pinned_ : pageable_.data();
  if (is_pinned) must(cuEventSynchronize(uploaded_));
  for (size_t n = 0; n < piece.count * kBlockWords; n += stride()) words[n] = pattern.at(n);
  must(cuMemcpyHtoDAsync(piece.address(), words, piece.bytes(), stream));
  if (is_pinned) must(cuEventRecord(uploaded_, stream));
  piece.expect(pattern);
  ++counts_[is_pinned ? "pinned_uploads" : "pageable_uploads"];
}

void Worker::download() {
  const Piece piece = any_piece(any_buffer(), kHostBlocks);
  const bool is_pinned = coin();
  CUstream stream = hand_over(*piece.buffer, any_stream());
  uint32_t* const words = is_pinned ? pinned_ : pageable_.data();
  if (is_pinned) must(cuStreamWaitEvent(stream, uploaded_, 0));
  must(cuMemcpyDtoHAsync(words, piece.address(), piece.bytes(), stream));
  must(cuStreamSynchronize(stream));
  compare(piece, words);
  ++counts_[is_pinned ? "pinned_downloads" : "pageable_downloads"];
}

// The graph changes one buffer, and usually a second on a forked stream.
void Worker::capture() {
  std::erase_if(graphs_, [](const Graph& graph) { return graph.replays_left == 0; });
  if (!may_open() || graphs_.size() == kMostGraphs || capturing_ * kCaptureShare > Clock::now() - started_)
    return;
  Graph made{nullptr, {{any_piece(any_buffer()), any_pattern()}}, 3 + below(6)};
  if (Buffer& other = any_buffer(); &other != made.additions[0].first.buffer)
    made.additions.emplace_back(any_piece(other), any_pattern());
  const auto [origin, forked] = capture_streams_;
  CUgraph graph = nullptr;
  {
    const std::scoped_lock alone(captures_);
    must(cuStreamBeginCapture(origin,
                              coin() ? CU_STREAM_CAPTURE_MODE_RELAXED : CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    const auto begun = Clock::now();
    order(origin, forked);
    for (size_t i = 0; i < made.additions.size(); ++i)
      launch(Action::add, made.additions[i].first, made.additions[i].second, capture_streams_[i]);
    order(forked, origin);
    must(cuStreamEndCapture(origin, &graph));
    capturing_ += Clock::now() - begun;
  }
  must(cuGraphInstantiate(&made.executable, graph, 0));
  must(cuGraphDestroy(graph));
  graphs_.push_back(std::move(made));
  ++counts_["captures"];
}

void Worker::replay(Graph& graph) {
  CUstream stream = any_stream();
  for (const auto& [piece, pattern] : graph.additions) {
    hand_over(*piece.buffer, stream);
    piece.expect_added(pattern);
  }
  must(cuGraphLaunch(graph.executable, stream));
  if (--graph.replays_left == 0) must(cuGraphExecDestroy(graph.executable));
  ++counts_["replays"];
}

void Worker::replay_any() {
  if (!may_open() || graphs_.empty()) return;
  if (Graph& graph = graphs_[below(graphs_.size())]; graph.replays_left > 0) replay(graph);
}

void Worker::check(Buffer& buffer) {
  CUstream stream = hand_over(buffer, any_stream());
  const auto& blocks = buffer.blocks;
  for (size_t first = 0, end = 1; first < blocks.size(); ++end) {
    if (end < blocks.size() && blocks[end] == blocks[end - 1].from(kBlockWords)) continue;
    launch(Action::check, {&buffer, first, end - first}, blocks[first], stream);
    first = end;
  }
  ++counts_["checks"];
}

void Worker::synchronize() {
  if (below(8) != 0) return collect_wrong_words();
  const std::shared_lock no_capture(captures_);
  must(cuCtxSynchronize());
  ++counts_["context_waits"];
}

void Worker::collect_wrong_words() {
  for (CUstream stream : streams_) must(cuStreamSynchronize(stream));
  uint64_t total = 0;
  must(cuMemcpyDtoHAsync(&total, wrong_, sizeof total, streams_[0]));
  must(cuStreamSynchronize(streams_[0]));
  counts_["wrong"] += total - std::exchange(wrong_seen_, total);
}

}  // namespace stress
