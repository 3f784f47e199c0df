#include "planner/mpm/rate_file.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "common/files.hpp"
#include "common/format.hpp"
#include "common/hash.hpp"
#include "common/text.hpp"

namespace vramguard::mpm {
namespace {

constexpr std::string_view kHeading = "vramguard rates ";
constexpr uint64_t kFormat = 1;
constexpr size_t kMostSamples = 1024;
constexpr size_t kLongestName = 200;

struct Contents {
  enum class State : uint8_t { good, damaged, newer, unreadable } state = State::good;
  std::vector<Sample> samples = {};
};

std::string render(const std::vector<Sample>& samples) {
  std::string text = formatted("{}{}\n", kHeading, kFormat);
  for (const Sample& one : samples)
    text += formatted("{} {} {} {}\n", name_of(one.mode), one.particles, one.bytes, one.scene);
  return text + "end " + to_hex(mix(0, text), 16) + "\n";
}

std::optional<Sample> parse_sample(std::string_view line) {
  const auto words = split(line, ' ');
  if (words.size() < 4) return std::nullopt;
  const uint64_t particles = parse_count(words[1]).value_or(0);
  if (particles == 0) return std::nullopt;
  return Sample{std::string(words[3].begin(), line.end()),
                words[0] == name_of(Mode::graphs) ? Mode::graphs : Mode::eager, particles,
                parse_count(words[2]).value_or(0)};
}

Contents load(const std::string& path) {
  const auto text = read_file(path);
  if (!text)
    return {errno == ENOENT || errno == ENOTDIR ? Contents::State::good : Contents::State::unreadable};
  const auto lines = split(*text, '\n');
  if (text->starts_with(kHeading) && parse_count(lines[0].substr(kHeading.size())) > kFormat)
    return {Contents::State::newer};
  Contents contents;
  for (size_t i = 1; i + 1 < lines.size(); ++i) {
    if (auto sample = parse_sample(lines[i])) contents.samples.push_back(std::move(*sample));
  }
  return render(contents.samples) == *text ? contents : Contents{Contents::State::damaged};
}

Error why_unusable(const std::string& path, Contents::State state) {
  return {formatted("'{}' {}", printable(path),
                    state == Contents::State::newer ? "was written by a newer vramguard" : "cannot be read")};
}

}  // namespace

Result<void> check_scene_name(std::string_view name) {
  if (!name.empty() && name.size() <= kLongestName && printable(name) == name && trim(name) == name)
    return {};
  return Error{formatted("a scene's name has 1 to {} bytes, no control character, and no space at either end",
                         kLongestName)};
}

std::vector<Sample> RateFile::read() const {
  if (folder_.empty()) return {};
  Contents contents = load(path());
  if (contents.state == Contents::State::good) return std::move(contents.samples);
  const auto repaired = contents.state == Contents::State::damaged ? update([](auto&) { return false; })
                                                                   : why_unusable(path(), contents.state);
  if (repaired.failed()) log_.warn("no measured rates: " + repaired.error().message);
  return {};
}

std::vector<Sample> RateFile::read(std::string_view scene) const {
  std::vector<Sample> samples = scene.empty() ? std::vector<Sample>() : read();
  std::erase_if(samples, [&](const Sample& one) { return one.scene != scene; });
  return samples;
}

Result<void> RateFile::update(FunctionRef<bool(std::vector<Sample>&)> change) const {
  if (folder_.empty()) return Error{"neither XDG_CACHE_HOME nor HOME names a folder"};
  if (auto made = make_folders(folder_); made.failed()) return made;
  const FileLock lock(path() + ".lock", std::chrono::seconds(5));
  if (lock.outcome().failed()) return lock.outcome();

  Contents contents = load(path());
  if (contents.state == Contents::State::damaged) {
    const std::string aside = path() + ".damaged";
    if (std::rename(path().c_str(), aside.c_str()) != 0)
      return file_error("cannot set aside the damaged", path());
    log_.warn(formatted("the measured rates were damaged, and are set aside as '{}'", printable(aside)));
  } else if (contents.state != Contents::State::good) {
    return why_unusable(path(), contents.state);
  }
  return change(contents.samples) ? replace_file(path(), render(contents.samples)) : Result<void>();
}

Result<void> RateFile::keep(const Sample& sample) const {
  if (auto result = check_scene_name(sample.scene); result.failed()) return result;
  return update([&](std::vector<Sample>& samples) {
    const auto same = std::ranges::find_if(samples, [&](const Sample& one) {
      return one.scene == sample.scene && one.mode == sample.mode && one.particles == sample.particles;
    });
    if (same != samples.end() && same->bytes >= sample.bytes) return false;
    if (same != samples.end()) samples.erase(same);
    if (samples.size() >= kMostSamples) samples.erase(samples.begin());
    samples.push_back(sample);
    return true;
  });
}

Result<size_t> RateFile::forget(std::string_view scene) const {
  size_t gone = 0;
  if (folder_.empty() || access(path().c_str(), F_OK) != 0) return gone;
  const auto updated = update([&](std::vector<Sample>& samples) {
    gone = std::erase_if(samples, [&](const Sample& one) { return scene.empty() || one.scene == scene; });
    return gone > 0;
  });
  if (updated.failed()) return updated.error();
  return gone;
}

}  // namespace vramguard::mpm
