// Spill, as the ladder and the hooks see it. docs/spill.md says what it does.
//
// One lock guards all of it. Unlike the shim's other locks it is held across driver calls, a stall included,
// but never while waiting without bound for the program's work. Work is placed under the lock, and submitted
// after it, through the gate.
#pragma once

#include "cuda/scopes.hpp"
#include "shim/accounts/request.hpp"
#include "shim/process/locator.hpp"
#include "shim/process/thread_state.hpp"
#include "shim/spill/arguments.hpp"
#include "shim/spill/kernel_costs.hpp"
#include "shim/spill/linked_functions.hpp"
#include "shim/spill/pool_books.hpp"
#include "shim/spill/recordings.hpp"
#include "shim/spill/space.hpp"

namespace vramguard::spill {

/// Why a driver function makes moves unsafe.
enum class Hazard : uint8_t {
  unknown_and_called,
  unknown_and_linked,  ///< Its calls cannot be seen.
  run_by_graphics,
};

class Spill {
 public:
  using Forward = FunctionRef<CUresult()>;

  struct Figures {
    uint64_t spilled_bytes = 0;
    uint64_t peak_bytes = 0;
    uint64_t moved_bytes = 0;
    double seconds_lost = 0;
  };

  Spill(const Driver& driver, const Config& config, Accounts& accounts, Limit& limit, Captures& captures,
        Locator& locator);

  // spill.cpp

  /// Says once why not.
  bool works_on(CUdevice device);
  bool works_anywhere() const { return usable_.load() != 0; }

  bool holds(CUdeviceptr address) const { return space_of(address) != nullptr; }
  bool is_under_pressure(CUdevice device) const;

  /// Whether any is in host memory now.
  bool has_spilled() { return figures().spilled_bytes > 0; }

  /// Gives back idle extents. Returns whether that freed device memory.
  bool trim(CUdevice device);

  /// Moves extents out for the driver. Returns whether that freed device memory.
  bool make_room(CUdevice device, uint64_t bytes, Urgency urgency);

  /// The most that that could free.
  uint64_t resident_bytes(CUdevice device);

  void before_capture(CUstream stream);

  /// For a call whose work a move could not hold back. From now on all memory stays where it is. Logs why
  /// the first time, and returns once no move is under way.
  void stop_moves(std::string_view function, Hazard hazard);

  /// Runs `create`, which makes and records host memory for the program's own VMM, if there is room.
  std::optional<Error> with_host_room(CUdevice device, uint64_t bytes, FunctionRef<bool()> create);

  /// After the program has given up VMM memory, which may have been such.
  void recount_host_backed();

  CUresult give_access(CUdevice owner, CUdevice peer);

  CUresult create_context(CUcontext* context, Forward forward);
  bool while_context_may_end(CUcontext context, FunctionRef<bool()> end);

  Figures figures();
  void say_farewell();

  // allocation.cpp

  /// Whether movable memory would keep its meaning, and whether it is to get that without asking the driver.
  bool could_serve(const Request& request, CUdevice device);
  bool takes(const Request& request, CUdevice device);

  Result<CUdeviceptr> allocate(const Request& request, CUdevice device, Depth depth);

  /// For a stream that is being captured. It adds no node. Nothing leaves it to the driver.
  std::optional<CUdeviceptr> allocate_for_graph(size_t bytes, CUstream stream, CUdevice device);

  /// A null stream is a plain free.
  CUresult free(CUdeviceptr address, CUstream stream);

  /// Returns false for an address that `allocate_for_graph` did not give.
  bool free_for_graph(CUdeviceptr address);

  /// A plain free cannot wait for the device during a capture. This gives its memory back once that is safe.
  void finish_late_frees();

  /// The program has waited for the current context, which is when the driver's pools shrink too.
  void after_synchronize();

  /// They also shrink at a wait for a stream or an event, which spill does not see.
  void before_free_memory_is_read();

  std::optional<Block> block_at(CUdeviceptr inside);

  /// For memory that is to be exported or registered.
  bool pin(CUdeviceptr inside, std::optional<bool> syncs_memops);

  // work.cpp

  /// Any work, once no move is under way.
  template <class Work>
  CUresult submit(Work work) {
    this_thread.was_told_to_flush = false;
    const Gate::Pass pass(gate());
    return work();
  }

  /// Places what it reaches, and submits it.
  CUresult launch(const KernelCall& call, Forward forward);

  // These only place.
  void before_copy(std::span<const CUdeviceptr> addresses, size_t bytes, CUstream stream);
  void before_graph(CUgraphExec executable, CUstream stream);

  /// Runs `change` under the lock.
  void with_recordings(FunctionRef<void(Recordings&)> change);
  void before_code_is_unloaded();

  PoolBooks pools;

 private:
  /// The lock, with what the driver needs for calls on a space's behalf.
  class AtWork {
   public:
    AtWork(Spill& spill, CUdevice device, CUstream stream = nullptr);
    ~AtWork();
    AtWork(const AtWork&) = delete;
    AtWork& operator=(const AtWork&) = delete;

   private:
    Spill& spill_;
    CUdevice device_;
    RelaxedCapture relaxed_;
    InContext current_;
    std::scoped_lock<std::mutex> lock_;
  };

  /// The reaches of a launch's arguments, on its own device.
  struct Operands {
    Space* space = nullptr;
    std::vector<vmm::Reach> reaches;
    std::vector<uint32_t> offsets;

    std::vector<KernelCosts::Absence> absences() const;
  };

  Gate& gate() { return stalls_.gate; }

  // spill.cpp
  Space* space_of(CUdeviceptr address) const;
  Space* space_on(CUdevice device) const;
  Space* open_space(CUdevice device);
  std::optional<Error> objection_to(CUdevice device) const;
  bool any_is_under_pressure() const;
  bool while_stalls_are_given_up(CUdevice device, FunctionRef<bool()> attempt);
  void come_back_to(CUcontext context);
  uint64_t spilled_bytes() const;
  uint64_t moved_bytes() const;
  uint64_t publish_figures();
  void take_stock(CUdevice device);

  // allocation.cpp
  Result<CUdeviceptr> allocate_in_order(Space& space, Block block, CUstream stream, Depth depth);
  std::shared_ptr<Hold> hold_after(CUstream stream);
  std::shared_ptr<Hold> hold_after_legacy_stream();
  std::shared_ptr<Hold> hold_until_drain();
  bool wait_for_users(const Block& block, CUresult& status);
  CUresult release(Space& space, CUdeviceptr address, std::shared_ptr<Hold> hold);
  void shrink_as_pools_do(Space& space);

  // work.cpp
  Operands operands_of(const KernelCall& call, Space& space, float unknown_cost);
  bool is_captured(CUstream stream) const;
  void record(Space& space, Space::Reaches reaches, CUstream stream);
  Space* space_to_place_in(CUstream stream);
  std::unique_ptr<KernelCosts::Timing> place(const KernelCall& call, Space& space);

  const Driver& driver_;
  Captures& captures_;
  Locator& locator_;
  HostShare host_;
  const Services services_;

  std::atomic<uint64_t> checked_{0};  // Devices, as bits.
  std::atomic<uint64_t> usable_{0};
  std::array<std::atomic<Space*>, kMostDevices> spaces_{};
  std::atomic<size_t> space_count_{0};  // Past the last device that has one.

  std::mutex mutex_;
  std::vector<std::unique_ptr<Space>> owned_;
  LinkedFunctions linked_;
  Stalls stalls_;
  Arguments arguments_;
  KernelCosts costs_;
  Recordings recordings_;
  std::vector<std::pair<CUdevice, CUdevice>> peers_;  // Each owner, and a device that has access.
  uint64_t blocks_made_ = 0;
  uint64_t peak_bytes_ = 0;
  std::pair<uint64_t, uint64_t> noted_;  // Spilled and moved, as the accounts know them.
};

}  // namespace vramguard::spill
