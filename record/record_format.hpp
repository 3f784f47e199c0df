// The record of a run, as it lies in its file: a header, blocks, and a timeline (timeline_format.hpp), all
// little-endian and 8-byte aligned. demand_format.hpp and spill_cost.hpp have the rest of the blocks.
//
// The file is mapped into the process that writes it, so it is whole whenever that process dies. A block is
// complete before `used` covers it. Blocks name earlier ones by their offset in the file; zero is none.
// The word after the last block is not zero, so that a reader can tell a page that was lost from an empty
// one. Records without a `RunBlock` lack that word.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "record/kind.hpp"

namespace vramguard::record {

inline constexpr std::array<char, 16> kMagic{"vramguard-run\r\n"};
inline constexpr uint32_t kVersion = 1;
inline constexpr size_t kBlockBytes = size_t{4} << 20;  ///< The most that the header and the blocks take.

/// A number that one thread or process reads while another writes it.
struct Counter {
  uint64_t get() const { return __atomic_load_n(&value, __ATOMIC_ACQUIRE); }
  void set(uint64_t to) { __atomic_store_n(&value, to, __ATOMIC_RELEASE); }
  uint64_t count() { return __atomic_add_fetch(&value, 1, __ATOMIC_RELAXED); }

  uint64_t value;
};

/// One out-of-memory failure, with its report.
struct Failure {
  std::string_view text() const { return {report.data(), report_bytes}; }

  uint64_t unix_ms;
  uint64_t request;  ///< How many requests the process had made.
  uint64_t site;     ///< Its id.
  uint64_t asked_bytes;
  uint64_t free_bytes;
  int32_t device;
  uint32_t report_bytes;
  std::array<char, 4048> report;
};

struct Header {
  std::array<char, 16> magic;
  uint32_t version;
  uint32_t pid;
  uint64_t started_unix_ms;
  uint32_t command;    ///< A text block: the words, each ended by a zero byte.
  uint32_t simulated;  ///< 1 on the simulated driver.
  Counter used;
  Counter exit_status;    ///< The status plus one. Zero until the process exits by itself.
  Counter injected;       ///< Requests that `VRAMGUARD_FAIL_AT` failed.
  Counter context_error;  ///< The driver's code, once a context is lost.
  Counter stackless;      ///< Requests whose stack did not fit, since the record was full.
  Counter failures;       ///< The latest is `latest[failures % 2]`, so a kill never leaves it half written.
  std::array<Failure, 2> latest;
};

// NOLINTNEXTLINE(performance-enum-size)
enum class BlockType : uint32_t {
  text = 1,
  frame = 2,
  site = 3,
  crash = 4,
  process = 5,
  track = 6,
  run = 7,
  demand = 8,
  growth = 9,
  tensors = 10,
  spill = 11
};

/// A reader skips the types that it does not know.
struct BlockStart {
  BlockType type;
  uint32_t bytes;  ///< Of what follows, without its padding.
};

struct FrameBlock {
  uint32_t file;
  uint32_t function;
  uint64_t position;
};

struct CrashBlock {
  Counter signal;  ///< Zero until the shim sees the process crash.
};

/// The run that the process belongs to.
struct RunBlock {
  uint64_t id;
  uint64_t started_unix_ms;
  uint64_t later_run_unix_ms;  ///< When a later run began that was to replace this record. Zero if none has.
  uint32_t unread_python;      ///< A text: the process's Python, if its frames cannot be read.
  uint32_t unused;
};

/// The first two blocks have fixed places, so that a writer can tell whose record is in its way.
struct FileStart {
  Header header;
  BlockStart crash_start;
  CrashBlock crash;
  BlockStart run_start;
  RunBlock run;
};

/// `VRAMGUARD_LIMIT` on each device. Zero is none.
using Limits = std::array<uint64_t, 64>;

struct ProcessBlock {
  uint64_t rank;
  uint32_t host;      ///< A text.
  uint32_t timeline;  ///< Its offset.
  uint64_t is_snapshot;
  Limits limits;
};

/// A site's part in the timeline. It counts loans too. A graph's site has one even without a timeline, with
/// its part of the reserve that graphs share.
struct TrackBlock {
  uint32_t site;
  uint32_t column;
  Counter bytes;
  // What it held at the process's peak is `bytes_at_peak` if `peaks` is the timeline's own, and `bytes` if
  // not, since it has then not changed. So a new peak costs no visit to the other sites.
  Counter peaks;
  Counter bytes_at_peak;
  Counter left_count;  ///< Allocations that were never freed, and ended with their context.
  Counter left_bytes;
};

/// The offsets of its frames follow it, innermost first, as uint32_t.
struct SiteBlock {
  uint64_t id;
  uint32_t library;
  uint32_t native;
  int32_t device;
  Kind kind;
  Place place;
  ThreadRole thread;
  Counter first_request;  ///< As `VRAMGUARD_FAIL_AT` counts. Zero where it numbers none.
  Counter requests;       ///< Of a graph: its uploads and launches.
  Counter failures;
  Counter live_count;
  Counter live_bytes;
  Counter peak_bytes;
  Counter lent_bytes;
};

static_assert(sizeof(Header) == 8280 && sizeof(FrameBlock) == 16 && sizeof(SiteBlock) == 80 &&
                  sizeof(ProcessBlock) == 536 && sizeof(TrackBlock) == 48 && sizeof(RunBlock) == 32,
              "stored records must stay readable: change kVersion, and teach the reader both");

}  // namespace vramguard::record
