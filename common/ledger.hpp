#pragma once

#include <cstdint>
#include <string>

#include "common/descriptor.hpp"

namespace vramguard {

/// Owns one entry in a table of byte counts that all processes on the machine can add up.
///
/// An entry is the length of a read lock on a file that they can all read. So the table needs no file of its
/// own, works between users, and an entry ends with its process. If the file cannot be opened or locked, each
/// process sees no other entries.
class Ledger {
 public:
  /// Each page is a separate table.
  enum class Page : uint8_t { claims, simulated_devices };

  /// An entry belongs to the calling thread, which can have one at a time on each page.
  Ledger(const std::string& path, Page page);
  ~Ledger() { post(0); }  // Closing would not do: a forked child may hold the file too.

  /// Sets this entry to `bytes`.
  void post(uint64_t bytes);

  /// The sum of all other entries on the page, each rounded up to 512 bytes.
  uint64_t others() const;

 private:
  Descriptor file_;
  int64_t page_start_;
  int64_t line_start_;
  int64_t posted_ = 0;
};

}  // namespace vramguard
