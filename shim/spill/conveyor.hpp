#pragma once

#include "shim/spill/host_supply.hpp"
#include "shim/spill/users.hpp"
#include "vmm/placement/timetable.hpp"

namespace vramguard::spill {

/// What a thread of the program is waiting for. It comes before the timetable.
struct UrgentDemand {
  std::span<const Need> needs;
  size_t frames_to_release = 0;  ///< For the driver. It counts down.
};

/// The thread that moves extents while closed work runs: those that work is waiting for, and those that the
/// timetable says it will be. It never waits for the program's work, but polls.
///
/// It owns the timetable, which only its thread touches, so that planning takes no time from the program.
class Conveyor {
 public:
  /// `on_moves` is called now and then on its thread, without the lock.
  Conveyor(const Services& services, Space& space, Users& users, std::function<void()> on_moves)
      : services_(services), space_(space), users_(users), on_moves_(std::move(on_moves)) {}
  ~Conveyor() { halt(); }

  // One thread at a time calls these two, without the lock. No move is under way once it has halted.
  bool start(const vmm::Streams& streams);
  void halt();

  // The rest need the space's lock.

  /// False once it has failed, or is being halted.
  bool is_running() const { return is_running_; }

  /// Of closed work that is about to be queued.
  void note(uint64_t kind, std::span<const vmm::Operand> operands);

  /// There is one at a time. Null ends it.
  void set_demand(UrgentDemand* demand);

  Clock::time_point last_departure() const { return last_departure_; }

 private:
  /// Work, and the ends of buffers, that the timetable has yet to hear of.
  struct News {
    struct Item {
      uint64_t kind_or_buffer;
      uint32_t operands;
      bool is_end;
    };
    std::vector<Item> items;
    std::vector<vmm::Operand> operands;
  };

  void run();
  bool take_turn(Space::Lock& lock);
  void read_news(Space::Lock& lock);
  void note_misses();
  void keep_accounts(Space::Lock& lock);
  void rest(Space::Lock& lock);

  bool serve_demand(Space::Lock& lock);
  bool serve(Space::Lock& lock, const Need& need);
  bool prefetch(Space::Lock& lock);
  bool make_frames(Space::Lock& lock);
  bool bring_in(Space::Lock& lock, uint32_t extent, bool is_written);
  bool send_out(Space::Lock& lock, uint32_t extent);
  bool is_idle(uint32_t extent);
  void note_unmapping(uint32_t extent);
  /// Always true. A failure ends the thread.
  bool acted(const vmm::Status& status);

  vmm::Occupancy look_at(uint32_t extent) const;
  std::vector<vmm::Occupancy> look_at_all() const;
  size_t frames_demanded() const;
  size_t frames_at_hand() const { return relay_.spare_frames() + space_.room; }

  const Services& services_;
  Space& space_;
  Users& users_;
  const std::function<void()> on_moves_;
  vmm::Residency& residency_ = space_.engine.residency;
  vmm::Relay& relay_ = space_.engine.relay;
  HostSupply host_supply_{services_, space_};
  vmm::Streams streams_;
  std::thread thread_;

  // The space's lock guards these.
  bool is_running_ = false;
  bool is_asleep_ = false;
  std::condition_variable woken_;
  News news_;
  UrgentDemand* demand_ = nullptr;
  bool is_demand_new_ = false;
  std::vector<bool> is_demanded_;
  Clock::time_point last_departure_;

  // Its thread's own.
  vmm::Timetable timetable_{kExtent};
  News read_;
  std::vector<uint64_t>
      unmapped_at_;  // For each extent, the id of the first buffer that cannot have data there.
  std::optional<uint32_t> victim_;
  std::optional<uint32_t> awaited_;  // An extent that could not move in the latest turn.
  bool device_lags_ = false;
  uint64_t moves_published_ = 0;
  Clock::time_point last_news_;
  Clock::time_point last_turn_;
  Clock::time_point last_poll_;
  Clock::time_point last_published_;
};

}  // namespace vramguard::spill
