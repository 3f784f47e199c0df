#pragma once

#include "shim/spill/space.hpp"

namespace vramguard::spill {

/// Pins host memory a little ahead of need, on a thread of its own: the driver takes ten times as long to pin
/// an extent as to copy one.
class HostSupply {
 public:
  HostSupply(const Services& services, Space& space) : services_(services), space_(space) {}
  ~HostSupply() { stop(); }

  // One thread at a time calls these two. Without its thread, the supply counts as exhausted.
  void start(CUcontext context);
  void stop();

  /// Has the free slots brought back to their number, if they are short of it.
  void top_up();

  /// Whether the latest attempt met the spill size, the host floor or the driver's refusal.
  bool is_exhausted() const { return is_exhausted_.load(); }

 private:
  bool is_short() const;
  void run(CUcontext context);

  const Services& services_;
  Space& space_;
  std::atomic<bool> is_exhausted_{false};
  std::thread thread_;
  std::mutex mutex_;
  std::condition_variable wanted_;
  bool is_stopping_ = false;
};

}  // namespace vramguard::spill
