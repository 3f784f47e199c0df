#include "cli/render/torch_snapshot.hpp"

#include <unordered_map>

#include "cli/render/blocks.hpp"
#include "cli/render/json.hpp"
#include "cli/render/origins.hpp"
#include "cli/render/pickle.hpp"
#include "common/sizes.hpp"
#include "common/text.hpp"
#include "record/naming.hpp"

namespace vramguard::cli {
namespace {

using record::Event;

class SnapshotWriter {
 public:
  SnapshotWriter(Symbols& symbols, OutputFile& out) : symbols_(symbols), pickle_(out) {}

  void write(const std::vector<ViewerDevice>& devices, bool is_mixed) {
    std::vector<std::vector<Block>> held;
    pickle_.start_dict();
    start_list("device_traces");
    for (const ViewerDevice& device : devices) {
      pickle_.start_list();
      origin_ = label_origin(*device.rank->run, is_mixed);
      held.push_back(write_events(device));
      pickle_.append();
    }
    start_list("segments");
    for (size_t device = 0; device < held.size(); ++device) {
      origin_ = label_origin(*devices[device].rank->run, is_mixed);
      for (const Block& block : held[device]) write_segment(device, block);
    }
    pickle_.end_dict();
    pickle_.finish();
  }

 private:
  /// A literal, which is in the file once.
  void put(const char* word) {
    if (const auto known = words_.find(word); known != words_.end()) return pickle_.put(known->second);
    pickle_.put(word);
    words_.emplace(word, pickle_.keep());
  }
  void put(uint64_t number) { pickle_.put(number); }
  void put(const std::string& text) { pickle_.put(as_utf8(text)); }

  void put(const char* key, const auto& value) {
    put(key);
    put(value);
  }

  void start_list(const char* key) {
    put(key);
    pickle_.start_list();
  }

  void append_dict() {
    pickle_.end_dict();
    pickle_.append();
  }

  void append_frame(const std::string& file, uint64_t line, const std::string& function) {
    pickle_.start_dict();
    put("filename", printable(file));
    put("line", line);
    put("name", printable(function));
    append_dict();
  }

  /// The owner stands as the innermost frame, with the run for its file.
  void put(const record::Site* site) {
    if (const auto known = stacks_.find(site); known != stacks_.end()) return pickle_.put(known->second);
    pickle_.start_list();
    stacks_.emplace(site, pickle_.keep());
    append_frame(origin_, 0, owner_of(*site));
    for (const Frame& frame : site->stack) {
      if (is_glue(frame)) continue;
      append_frame(frame.file, frame.is_python() ? frame.position : 0,
                   frame.is_python() ? frame.function : symbols_.describe_briefly(frame));
    }
  }

  /// Leaves its dict open.
  void start_entry(const char* action, const Block& block, uint64_t unix_us) {
    pickle_.start_dict();
    put("action", action);
    put("size", block.bytes);
    put("stream", uint64_t{0});
    put("time_us", unix_us);
    put("frames", block.site);
  }

  /// Returns what is held after them.
  std::vector<Block> write_events(const ViewerDevice& device) {
    const record::Run& run = *device.rank->run;
    Blocks blocks;
    const auto write_event = [&](const Event& event) {
      const record::Site* site = run.site_at(event.site);
      if (site == nullptr || site->device != device.device || site->place == Place::host) return;
      const uint64_t unix_us = run.header.started_unix_ms * 1000 + event.time / 1000;
      if (event.type == record::EventType::failure) {
        start_entry("oom", {0, event.bytes, site}, unix_us);
        put("device_free", event.address);
        append_dict();
      }
      if (event.change() == 0) return;
      const Block block = blocks.follow(event, *site);
      static constexpr std::array kActions{"segment_alloc", "alloc", "free_requested", "free_completed",
                                           "segment_free"};
      for (const char* action :
           event.takes() ? std::span(kActions).subspan(0, 2) : std::span(kActions).subspan(2)) {
        start_entry(action, block, unix_us);
        put("addr", block.address);
        append_dict();
      }
    };
    if (run.history) run.history->for_each_event(write_event);
    return blocks.held(run, device.device);
  }

  void write_segment(uint64_t device, const Block& block) {
    pickle_.start_dict();
    put("device", device);
    put("address", block.address);
    for (const char* key : {"total_size", "allocated_size", "active_size", "requested_size"})
      put(key, block.bytes);
    put("stream", uint64_t{0});
    put("segment_type", block.bytes > kMiB ? "large" : "small");
    put("frames", block.site);
    start_list("blocks");
    pickle_.start_dict();
    put("address", block.address);
    for (const char* key : {"size", "requested_size"}) put(key, block.bytes);
    put("state", "active_allocated");
    put("frames", block.site);
    append_dict();
    append_dict();
  }

  Symbols& symbols_;
  Pickle pickle_;
  std::string origin_;  // Of the device that is being written.
  std::unordered_map<const char*, Pickle::Kept> words_;
  std::unordered_map<const record::Site*, Pickle::Kept> stacks_;
};

}  // namespace

std::vector<ViewerDevice> viewer_devices(std::span<const Rank> ranks) {
  std::vector<ViewerDevice> devices;
  for (const Rank& rank : ranks) {
    for (const int32_t device : devices_of(*rank.run)) {
      while (ranks.size() == 1 && std::ssize(devices) < device)
        devices.push_back({&rank, static_cast<int32_t>(devices.size())});
      devices.push_back({&rank, device});
    }
  }
  return devices;
}

void write_torch_snapshot(std::span<const Rank> ranks, Symbols& symbols, OutputFile& out) {
  SnapshotWriter(symbols, out).write(viewer_devices(ranks), !describe_mixture(ranks).empty());
}

}  // namespace vramguard::cli
