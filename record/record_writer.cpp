#include "record/record_writer.hpp"

#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstring>

#include "common/sizes.hpp"
#include "common/text.hpp"
#include "record/record_file.hpp"

namespace vramguard::record {
namespace {

constexpr size_t kLongestText = 8 * kKiB;
constexpr uint64_t kEndMark = UINT64_MAX;

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

void Writer::open_file(const Options& options, const RunIdentity& run, const Log& log) {
  const size_t bytes = kBlockBytes + Timeline::bytes_for(options.events);
  const auto mapped = map_file(options.path, bytes, run);
  if (!mapped) {
    log.warn("cannot write the record '" + printable(options.path) + "': " + mapped.error().message);
    return;
  }
  if (mapped->why_elsewhere != nullptr) {
    log.warn("'" + printable(options.path) + "' " + mapped->why_elsewhere + "; writing '" +
             printable(mapped->path) + "'");
  }
  memory_ = mapped->memory;
  bytes_ = bytes;
  path_ = mapped->path;
  timeline_.emplace(at(kBlockBytes), options.events);
}

Writer::Writer(const Options& options, const Log& log) {
  const RunIdentity run = this_run();
  if (!options.path.empty() && options.path != "/dev/null") open_file(options, run, log);
  if (memory_ == nullptr)
    memory_ = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory_ == MAP_FAILED) throw std::bad_alloc();
  madvise(memory_, bytes_, MADV_DONTFORK);  // A child would keep the file locked.

  header().magic = kMagic;
  header().version = kVersion;
  header().pid = static_cast<uint32_t>(getpid());
  header().started_unix_ms = unix_ms();
  header().used.set(sizeof(Header));
  crash_ = block_at<CrashBlock>(append(BlockType::crash, bytes_of(CrashBlock{})));
  auto* run_block =
      block_at<RunBlock>(append(BlockType::run, bytes_of(RunBlock{run.id, run.started_unix_ms})));
  run_block->unread_python = text(options.unread_python);
  std::string command;
  for (const std::string& word : own_command()) command.append(word).push_back('\0');
  header().command = text(command);
  utsname system{};
  uname(&system);
  const ProcessBlock process{.rank = options.rank,
                             .host = text(system.nodename),
                             .timeline = timeline_ ? uint32_t{kBlockBytes} : 0,
                             .limits = options.limits};
  process_ = append(BlockType::process, bytes_of(process));
  DemandBlock demand{};
  for (size_t number = 0; number < demand.devices.size(); ++number) demand.devices[number].number = number;
  demand_ = block_at<DemandBlock>(append(BlockType::demand, bytes_of(demand)));
}

Writer::~Writer() { munmap(memory_, bytes_); }

void Writer::release_unused_space() const {
  constexpr size_t kMargin = 64 * kKiB;  // Other threads may be writing. It is a whole number of pages too.
  if (!timeline_) return;
  const auto release = [&](size_t used, size_t end) {
    const size_t start = round_up(used, kMargin) + kMargin;
    if (start < end) madvise(at(start), end - start, MADV_REMOVE);
  };
  release(header().used.get(), kBlockBytes);
  release(kBlockBytes + timeline_->bytes_used(), bytes_);
}

uint32_t Writer::append(BlockType type, std::string_view bytes) {
  const size_t offset = header().used.get();
  const size_t end = offset + sizeof(BlockStart) + round_up(bytes.size(), 8);
  if (end + sizeof kEndMark > kBlockBytes) return 0;
  const BlockStart start{type, static_cast<uint32_t>(bytes.size())};
  std::memcpy(at(offset), &start, sizeof start);
  bytes.copy(at(offset + sizeof start), bytes.size());
  std::memcpy(at(end), &kEndMark, sizeof kEndMark);
  header().used.set(end);
  return static_cast<uint32_t>(offset);
}

uint32_t Writer::text(std::string_view value) {
  value = value.substr(0, kLongestText);
  if (value.empty()) return 0;
  if (const auto known = texts_.find(value); known != texts_.end()) return known->second;
  const uint32_t offset = append(BlockType::text, value);
  if (offset != 0) texts_.emplace(std::string_view(at(offset + sizeof(BlockStart)), value.size()), offset);
  return offset;
}

uint32_t Writer::frame(const Frame& value) {
  const FrameBlock block{text(value.file), text(value.function), value.position};
  const auto [entry, is_new] = frames_.try_emplace({block.file, block.function, block.position});
  if (is_new) entry->second = append(BlockType::frame, bytes_of(block));
  return entry->second;
}

uint32_t Writer::column_of(const SiteBlock& site, std::string_view holder) {
  if (site.place == Place::host) return kPinned;
  const auto next = static_cast<uint32_t>(kFirstOwner + owners_.size());
  const uint32_t column = owners_.try_emplace({text(holder), site.native, site.kind}, next).first->second;
  return column < kColumns ? column : uint32_t{kOtherOwners};
}

Writer::SiteBlocks Writer::add_site(SiteBlock site, std::string_view library, std::string_view native,
                                    std::string_view holder, std::span<const Frame> stack) {
  const std::scoped_lock lock(mutex_);
  site.library = text(library);
  site.native = text(native);
  std::string bytes(bytes_of(site));
  for (const Frame& one : stack) bytes += bytes_of(frame(one));
  const uint32_t offset = append(BlockType::site, bytes);
  if (offset == 0 || (!timeline_ && site.kind != Kind::graph)) return {block_at<SiteBlock>(offset)};
  const TrackBlock track{.site = offset, .column = column_of(site, holder)};
  return {block_at<SiteBlock>(offset), block_at<TrackBlock>(append(BlockType::track, bytes_of(track)))};
}

GrowthBlock* Writer::add_growth(const GrowthBlock& growth) {
  const std::scoped_lock lock(mutex_);
  return block_at<GrowthBlock>(append(BlockType::growth, bytes_of(growth)));
}

TensorBlock* Writer::add_tensors(const SiteBlock& site) {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(&site) - reinterpret_cast<uintptr_t>(at(sizeof(BlockStart)));
  if (offset >= kBlockBytes) return nullptr;  // The site itself found no room.
  const std::scoped_lock lock(mutex_);
  return block_at<TensorBlock>(append(BlockType::tensors, bytes_of(TensorBlock{offset})));
}

void Writer::set_spill_cost(const SpillBlock& cost) {
  const std::scoped_lock lock(mutex_);
  if (spill_ == nullptr) spill_ = block_at<SpillBlock>(append(BlockType::spill, bytes_of(cost)));
  if (spill_ != nullptr) *spill_ = cost;
}

std::string Writer::snapshot(FunctionRef<void(FunctionRef<void()>)> while_locked) {
  const std::scoped_lock lock(mutex_);
  const size_t used = header().used.get();
  std::string bytes(used, '\0');
  while_locked([&] {
    for (size_t offset = 0; offset < used; offset += sizeof(Counter)) {  // Some counters go on under no lock.
      const uint64_t word = reinterpret_cast<const Counter*>(at(offset))->get();
      std::memcpy(&bytes[offset], &word, sizeof word);
    }
    if (timeline_) timeline_->copy_to(bytes);
  });
  if (!timeline_) bytes += bytes_of(kEndMark);
  ProcessBlock process = *block_at<ProcessBlock>(process_);
  process.timeline = timeline_ ? static_cast<uint32_t>(used) : 0;
  process.is_snapshot = 1;
  return bytes.replace(process_ + sizeof(BlockStart), sizeof process, bytes_of(process));
}

void Writer::add_failure(Failure failure, std::string_view report) {
  failure.unix_ms = unix_ms();
  failure.report_bytes = static_cast<uint32_t>(report.copy(failure.report.data(), failure.report.size()));
  const std::scoped_lock lock(mutex_);
  const uint64_t count = header().failures.get() + 1;
  header().latest.at(count % 2) = failure;
  header().failures.set(count);
}

const Failure* Writer::peek_at_failure() const {
  const uint64_t count = header().failures.get();
  return count != 0 ? &header().latest[count % 2] : nullptr;
}

std::optional<Failure> Writer::latest_failure() {
  const std::scoped_lock lock(mutex_);
  const Failure* failure = peek_at_failure();
  return failure != nullptr ? std::optional(*failure) : std::nullopt;
}

}  // namespace vramguard::record
