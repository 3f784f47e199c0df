// Spill's spaces, its news, and the lives of contexts.
#include "shim/spill/spill.hpp"

#include <thread>

#include "common/format.hpp"
#include "common/host_memory.hpp"

namespace vramguard::spill {
namespace {

constexpr std::chrono::seconds kLastPatience{60};
constexpr std::chrono::milliseconds kBetweenTries{50};

}  // namespace

Spill::Spill(const Driver& driver, const Config& config, Accounts& accounts, Limit& limit, Captures& captures,
             Locator& locator)
    : driver_(driver),
      captures_(captures),
      locator_(locator),
      host_(driver, config.settings, accounts),
      services_{driver, config, accounts, limit, host_},
      linked_(accounts.surroundings.is_known_function),
      stalls_(driver, captures,
              [this] {
                if (const auto function = linked_.find_unknown())
                  stop_moves(*function, Hazard::unknown_and_linked);
              }),
      arguments_(driver),
      recordings_(driver) {}

Spill::AtWork::AtWork(Spill& spill, CUdevice device, CUstream stream)
    : spill_(spill),
      device_(device),
      relaxed_(spill.driver_),
      current_(spill.driver_, spill.locator_.context_on(device, stream)),
      lock_(spill.mutex_) {}

Spill::AtWork::~AtWork() {
  try {
    spill_.take_stock(device_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): with no memory left, nothing can be said
  }
}

std::optional<Error> Spill::objection_to(CUdevice device) const {
  if (driver_.attribute(device, CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0)
    return Error{"its memory is the host's own, so there is nowhere to spill to"};
  if (driver_.attribute(device, CU_DEVICE_ATTRIBUTE_HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) == 0)
    return Error{"the driver cannot map host memory in place of the device's here"};
  return std::nullopt;
}

bool Spill::works_on(CUdevice device) {
  const uint64_t bit = uint64_t{1} << (static_cast<size_t>(device) % kMostDevices);
  if ((checked_.load() & bit) != 0) return (usable_.load() & bit) != 0;
  if (driver_.current_context() == nullptr && driver_.primary_context(device) == nullptr) return false;
  const auto objection = objection_to(device);
  if (!objection) usable_ |= bit;
  if ((checked_.fetch_or(bit) & bit) == 0 && objection)
    services_.config.log.warn(formatted("spill stays off on cuda:{}: {}", device, objection->message));
  return !objection;
}

Space* Spill::space_on(CUdevice device) const {
  return spaces_[static_cast<size_t>(device) % kMostDevices].load(std::memory_order_acquire);
}

Space* Spill::space_of(CUdeviceptr address) const {
  for (const auto& slot : std::span(spaces_).first(space_count_.load(std::memory_order_acquire))) {
    Space* space = slot.load(std::memory_order_acquire);
    if (space != nullptr && space->holds(address)) return space;
  }
  return nullptr;
}

Space* Spill::open_space(CUdevice device) {
  if (Space* space = space_on(device)) return space;
  size_t total = 0;
  driver_.cuDeviceTotalMem(&total, device);
  const auto host = read_host_memory(services_.config.settings.sysroot);
  const size_t bytes = round_up(2 * (total + (host ? host->total : 0)), kExtent);  // Twice, for the gaps.
  CUdeviceptr base = 0;
  if (const CUresult status = driver_.cuMemAddressReserve(&base, bytes, kExtent, 0, 0);
      status != CUDA_SUCCESS) {
    usable_ &= ~(uint64_t{1} << (static_cast<size_t>(device) % kMostDevices));
    services_.config.log.warn(formatted("spill stays off on cuda:{}: cannot reserve {} of addresses: {}",
                                        device, format_size(bytes), driver_.describe(status)));
    return nullptr;
  }
  Space& space = *owned_.emplace_back(std::make_unique<Space>(services_, stalls_, device, base, bytes));
  for (const auto& [owner, peer] : peers_) {
    if (owner == device) space.backing.give_access(peer);
  }
  const size_t index = static_cast<size_t>(device) % kMostDevices;
  spaces_[index].store(&space, std::memory_order_release);
  space_count_.store(std::max(space_count_.load(), index + 1), std::memory_order_release);
  return &space;
}

bool Spill::is_under_pressure(CUdevice device) const {
  const Space* space = space_on(device);
  return space != nullptr && space->is_under_pressure();
}

bool Spill::any_is_under_pressure() const {
  for (size_t device = 0; device < space_count_.load(std::memory_order_acquire); ++device) {
    if (is_under_pressure(static_cast<CUdevice>(device))) return true;
  }
  return false;
}

bool Spill::trim(CUdevice device) {
  Space* space = space_on(device);
  if (space == nullptr) return false;
  const AtWork at_work(*this, device);
  const size_t before = space->backing.on_device();
  stalls_.poll_drain();
  space->trim();
  for (const auto& any : owned_) any->trim_after_drain();
  return space->backing.on_device() < before;
}

// Between two tries other threads go on, since the device may be waiting for their work.
bool Spill::while_stalls_are_given_up(CUdevice device, FunctionRef<bool()> attempt) {
  for (const auto end = Clock::now() + kLastPatience;; std::this_thread::sleep_for(kBetweenTries)) {
    const AtWork at_work(*this, device);
    const int before = stalls_.given_up();
    if (attempt()) return true;
    if (stalls_.given_up() <= before || Clock::now() >= end) return false;
  }
}

bool Spill::make_room(CUdevice device, uint64_t bytes, Urgency urgency) {
  Space* space = space_on(device);
  if (space == nullptr) return false;
  const auto attempt = [&] {
    return driver_.current_context() != nullptr && space->make_room(bytes, urgency);
  };
  if (urgency == Urgency::last_resort) return while_stalls_are_given_up(device, attempt);
  const AtWork at_work(*this, device);
  return attempt();
}

uint64_t Spill::resident_bytes(CUdevice device) {
  const Space* space = space_on(device);
  const std::scoped_lock lock(mutex_);
  return space != nullptr ? space->backing.on_device() * kExtent : 0;
}

void Spill::before_capture(CUstream stream) {
  if (captures_.any() || !any_is_under_pressure()) return;
  const CUdevice device = locator_.device_of(stream);
  if (!is_under_pressure(device)) return;
  const AtWork at_work(*this, device, stream);
  space_on(device)->before_capture();
}

void Spill::stop_moves(std::string_view function, Hazard hazard) {
  if (!stalls_.forbid()) return;
  services_.config.log.warn(formatted(
      "spill stops moving memory: the program {} {}, {}; what does not fit still goes to host memory, but "
      "stays there",
      hazard == Hazard::unknown_and_linked ? "is linked against" : "called", function,
      hazard == Hazard::run_by_graphics ? "whose work a graphics API runs out of vramguard's sight"
                                        : "which is newer than the CUDA 13.5 that this vramguard knows"));
}

std::optional<Error> Spill::with_host_room(CUdevice device, uint64_t bytes, FunctionRef<bool()> create) {
  const AtWork at_work(*this, device);
  if (auto objection = host_.objection_to(bytes, false)) return objection;
  if (!create()) return Error{"spill gets no host memory from the driver"};
  host_.has_backed = true;
  return std::nullopt;
}

void Spill::recount_host_backed() {
  if (!host_.has_backed) return;
  const std::scoped_lock lock(mutex_);
  publish_figures();
}

CUresult Spill::give_access(CUdevice owner, CUdevice peer) {
  const AtWork at_work(*this, owner);
  Space* space = space_on(owner);
  const CUresult status = space != nullptr ? space->backing.give_access(peer) : CUDA_SUCCESS;
  if (status == CUDA_SUCCESS && owner != peer && std::ranges::count(peers_, std::pair(owner, peer)) == 0)
    peers_.emplace_back(owner, peer);
  return status;
}

CUresult Spill::create_context(CUcontext* context, Forward forward) {
  const Gate::Pass pass(gate());
  const CUresult status = forward();
  if (status == CUDA_SUCCESS) stalls_.add_context(*context);
  return status;
}

bool Spill::while_context_may_end(CUcontext context, FunctionRef<bool()> end) {
  std::unique_ptr<Gate::Pass> pass;
  // Listed first: a later context may get the same handle.
  std::vector<std::pair<Space*, CUdeviceptr>> ending;
  {
    const RelaxedCapture relaxed(driver_);
    const std::scoped_lock lock(mutex_);
    stalls_.leave(context);
    costs_.leave(context);
    arguments_.forget();
    for (const auto& space : owned_) {
      space->leave(context);
      for (const CUdeviceptr address : space->blocks_of(context)) ending.emplace_back(space.get(), address);
    }
    // No stall can be under way, and none will bring our streams back.
    pass = std::make_unique<Gate::Pass>(gate());
  }
  const bool has_ended = end();
  if (has_ended) stalls_.remove_context(context);
  pass.reset();
  if (!has_ended) {
    come_back_to(context);
    return false;
  }

  const RelaxedCapture relaxed(driver_);
  const std::scoped_lock lock(mutex_);
  for (const auto& [space, address] : ending) release(*space, address, nullptr);
  for (const auto& space : owned_) space->trim();
  publish_figures();
  return true;
}

void Spill::come_back_to(CUcontext context) {
  for (size_t index = 0; index < space_count_.load(std::memory_order_acquire); ++index) {
    Space* space = space_on(static_cast<CUdevice>(index));
    if (space == nullptr) continue;
    const AtWork at_work(*this, space->device);
    captures_.while_none([&] { space->come_back_to(context); });
  }
}

uint64_t Spill::spilled_bytes() const {
  uint64_t bytes = host_.host_backed();
  for (const auto& space : owned_) bytes += space->backing.on_host() * kExtent;
  return bytes;
}

uint64_t Spill::moved_bytes() const {
  uint64_t bytes = 0;
  for (const auto& space : owned_) bytes += space->backing.bytes_moved;
  return bytes;
}

// Returns the bytes that are spilled.
uint64_t Spill::publish_figures() {
  const uint64_t bytes = spilled_bytes();
  if (const std::pair now(bytes, moved_bytes()); std::exchange(noted_, now) != now)
    services_.accounts.note_spill(now.first, now.second);
  return bytes;
}

void Spill::take_stock(CUdevice device) {
  const uint64_t bytes = publish_figures();
  if (bytes <= peak_bytes_ || std::exchange(peak_bytes_, bytes) > 0) return;
  services_.config.log.warn(
      formatted("cuda:{} is full, so the program goes on partly in host memory, and will be slower", device));
  services_.accounts.surroundings.on_news_for_exit();
}

Spill::Figures Spill::figures() {
  const std::scoped_lock lock(mutex_);
  return {spilled_bytes(), peak_bytes_, moved_bytes(), stalls_.lost.count()};
}

void Spill::say_farewell() {
  const Figures now = figures();
  if (now.peak_bytes == 0) return;
  services_.config.log.warn(formatted("spilled {} at the peak, moved {}, and lost {:.2f} s to those moves",
                                      format_size(now.peak_bytes), format_size(now.moved_bytes),
                                      now.seconds_lost));
}

}  // namespace vramguard::spill
