#include "record/record_reader.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstring>
#include <map>

#include "common/descriptor.hpp"
#include "common/sizes.hpp"
#include "common/text.hpp"
#include "record/naming.hpp"
#include "record/secrets.hpp"

namespace vramguard::record {
namespace {

/// Moves bytes from the front of `bytes` into `value`. If there are too few, the rest of `value` is
/// unchanged.
template <class T>
void take(T& value, std::string_view& bytes) {
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&value), sizeof value));
}

Result<std::string> read_start(const Descriptor& file, const std::string& path) {
  std::string content(kBlockBytes + sizeof(TimelineHeader), '\0');
  size_t size = 0;
  ssize_t got = file.get();
  while (got >= 0 && (got = ::read(file.get(), content.data() + size, content.size() - size)) > 0) {
    size += static_cast<size_t>(got);
  }
  if (got < 0) return Error{"cannot read '" + printable(path) + "': " + std::strerror(errno)};
  content.resize(size);
  return content;
}

/// A writer holds a lock for as long as it lives.
std::optional<bool> has_writer(const Descriptor& file) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  if (flock(file.get(), LOCK_SH | LOCK_NB) != 0)
    return errno == EWOULDBLOCK ? std::optional(true) : std::nullopt;
  flock(file.get(), LOCK_UN);
  return false;
}

bool is_all_zeros(std::string_view bytes) {
  return !bytes.empty() && bytes.find_first_not_of('\0') == std::string_view::npos;
}

/// Up to the first page among the blocks that is all zeros, as one is that never reached the disk.
std::string_view before_lost_page(std::string_view content, uint64_t used) {
  constexpr size_t kPage = 4 * kKiB;
  const size_t end = std::min<uint64_t>(used, content.size());
  for (size_t page = sizeof(Header) / kPage * kPage; page + kPage <= end; page += kPage) {
    if (is_all_zeros(content.substr(page, kPage))) return content.substr(0, page);
  }
  return content;
}

/// Cuts each report to its text. Returns false if the latest has lost any.
bool check_failures(Run& run) {
  const Failure* latest = run.latest_failure();
  const uint32_t declared = latest != nullptr ? latest->report_bytes : 0;
  for (Failure& failure : run.header.latest) {
    failure.report_bytes = static_cast<uint32_t>(
        strnlen(failure.report.data(), std::min<size_t>(failure.report_bytes, failure.report.size())));
  }
  return latest == nullptr || (latest->unix_ms != 0 && latest->report_bytes == declared);
}

class Blocks {
 public:
  explicit Blocks(Run& run) : run_(run) {}

  /// Returns whether all blocks up to `used` are present and valid.
  bool add_all(std::string_view content, uint64_t used) {
    size_t offset = sizeof(Header);
    while (offset < used && offset + sizeof(BlockStart) <= content.size()) {
      BlockStart start{};  // NOLINT(bugprone-invalid-enum-default-initialization): read over at once
      std::string_view bytes = content.substr(offset);
      take(start, bytes);
      if (start.bytes == 0 || start.bytes > bytes.size()) break;
      if (!add(static_cast<uint32_t>(offset), start.type, bytes.substr(0, start.bytes))) break;
      offset += sizeof start + round_up(start.bytes, 8);
    }
    return offset == used && offset <= content.size();
  }

  std::string text(uint32_t offset) { return std::string(texts_[offset]); }

 private:
  /// Returns false if the block is invalid.
  bool add(uint32_t offset, BlockType type, std::string_view bytes) {
    if (type == BlockType::text) texts_[offset] = bytes;
    if (type == BlockType::frame) take(frames_[offset], bytes);
    if (type == BlockType::crash) take(run_.crash, bytes);
    if (type == BlockType::process) take(run_.process, bytes);
    if (type == BlockType::run) take(run_.run, bytes);
    if (type == BlockType::demand) take(run_.demand, bytes);
    if (type == BlockType::growth) take(run_.growth.emplace_back(), bytes);
    if (type == BlockType::tensors) take(run_.tensors.emplace_back(), bytes);
    if (type == BlockType::spill) take(run_.spill.emplace(), bytes);
    if (type == BlockType::track) return add_track(bytes);
    return type != BlockType::site || add_site(offset, bytes);
  }

  bool add_track(std::string_view bytes) {
    TrackBlock track{};
    take(track, bytes);
    if (run_.sites.empty() || run_.sites.back().offset != track.site) return false;
    if (track.column < kPinned || track.column >= kColumns) return false;
    run_.sites.back().track = track;
    return true;
  }

  bool add_site(uint32_t start, std::string_view bytes) {
    if (bytes.size() < sizeof(SiteBlock) || bytes.size() > kLargestSite) return false;
    Site site{};
    take(static_cast<SiteBlock&>(site), bytes);
    if (static_cast<size_t>(site.kind) >= kKindNames.size()) return false;
    if (site.device < 0 || static_cast<size_t>(site.device) >= Limits().size()) return false;
    site.offset = start;
    site.library_name = text(site.library);
    site.native_name = text(site.native);
    unfolded_ += site.library_name.size() + site.native_name.size();
    while (!bytes.empty()) {
      uint32_t offset = 0;
      take(offset, bytes);
      const FrameBlock& frame = frames_[offset];
      site.stack.push_back({text(frame.file), text(frame.function), frame.position});
      // Texts are stored once, so a small damaged file could otherwise unfold to fill the memory.
      unfolded_ += site.stack.back().file.size() + site.stack.back().function.size();
    }
    site.holder = holder_of(site.library_name, site.stack);
    run_.sites.push_back(std::move(site));
    return unfolded_ < 256 * kMiB;
  }

  static constexpr size_t kLargestSite = sizeof(SiteBlock) + 256 * sizeof(uint32_t);

  Run& run_;
  size_t unfolded_ = 0;
  std::map<uint32_t, std::string_view> texts_;
  std::map<uint32_t, FrameBlock> frames_;
};

}  // namespace

std::optional<int> Run::exit_status() const {
  const uint64_t stored = header.exit_status.value;
  return stored != 0 ? std::optional(static_cast<int>(stored - 1)) : std::nullopt;
}

const Site* Run::site_at(uint32_t offset) const {
  const auto site = std::ranges::lower_bound(sites, offset, {}, &Site::offset);
  return site != sites.end() && site->offset == offset ? &*site : nullptr;
}

uint64_t Run::held_at_peak(const Site& site) const {
  if (!history) return site.held_at_end();
  return site.track.peaks.value == history->peaks ? site.track.bytes_at_peak.value : site.track.bytes.value;
}

const Failure* Run::latest_failure() const {
  return header.failures.value != 0 ? &header.latest.at(header.failures.value % 2) : nullptr;
}

uint64_t run_id_of(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  FileStart start{};  // NOLINT(bugprone-invalid-enum-default-initialization): read over at once
  const bool is_record = pread(file.get(), &start, sizeof start, 0) > 0 && start.header.magic == kMagic;
  return is_record && start.run_start.type == BlockType::run ? start.run.id : 0;
}

Result<Run> read(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  // Asked first, so that a process which exits meanwhile is not taken for one that was killed.
  const std::optional<bool> is_being_written = file.get() >= 0 ? has_writer(file) : std::nullopt;
  const auto content = read_start(file, path);
  if (!content) return content.error();
  Run run;
  std::string_view bytes = *content;
  take(run.header, bytes);
  if (run.header.magic != kMagic || run.header.version == 0) {
    return Error{"'" + printable(path) + "' is not a vramguard record"};
  }
  if (run.header.version > kVersion) {
    return Error{"'" + printable(path) + "' is a record of format " + std::to_string(run.header.version) +
                 ", and this vramguard reads up to " + std::to_string(kVersion)};
  }
  const bool has_report = check_failures(run);
  run.is_being_written = is_being_written;
  run.run.started_unix_ms = run.header.started_unix_ms;

  Blocks blocks(run);
  const uint64_t used = run.header.used.value;
  run.is_cut = !blocks.add_all(before_lost_page(*content, used), used) || !has_report;
  const bool has_end_marks = run.run.id != 0;
  if (has_end_marks && !run.is_cut)
    run.is_cut = is_all_zeros(std::string_view(*content).substr(used, sizeof(BlockStart)));

  if (const size_t start = run.process.timeline; start != 0) {
    run.history = History::read(
        path, start, std::string_view(*content).substr(std::min(start, content->size())), has_end_marks);
    run.is_cut = run.is_cut || !run.history || run.history->is_cut || run.history->has_lost_intervals;
  }

  run.host = blocks.text(run.process.host);
  run.unread_python = blocks.text(run.run.unread_python);
  run.command = mask_secrets(split_words(blocks.text(run.header.command)));
  return run;
}

}  // namespace vramguard::record
