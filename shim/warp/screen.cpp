#include "shim/warp/screen.hpp"

#include <cstring>

#include "common/poll.hpp"
#include "cuda/scopes.hpp"
#include "shim/warp/guarded_call.hpp"
#include "shim/warp/python.hpp"

namespace vramguard::warp {
namespace {

using Mark = Quarantine::Mark;

/// A million ids. Larger arrays are not searched.
constexpr size_t kLargestArrayOfIds = 8 * kMiB;
constexpr std::chrono::seconds kTimeout{10};

/// Each word of a kernel's arguments, any of which may be an address or an id.
std::vector<uint64_t> words_of(const Driver& driver, const Work& work) {
  std::vector<uint64_t> words;
  if (work.kernel) {
    spill::Arguments(driver).for_each_word(
        *work.kernel, [&](uint32_t /*offset*/, uint64_t word) { words.push_back(word); });
  }
  return words;
}

/// The id of a marked object that the array holds, or zero. Nothing if it cannot be read now.
std::optional<uint64_t> search_array(Core& core, const Allocation& array, CUstream stream,
                                     const std::vector<Mark>& marks) {
  const Driver& driver = core.driver;
  const RelaxedCapture relaxed(driver);
  std::vector<uint64_t> words(array.bytes / sizeof(uint64_t));
  const auto read = [&] { return driver.cuMemcpyDtoH(words.data(), array.address, array.bytes); };
  CUresult status = CUDA_ERROR_NOT_READY;
  poll_until(kTimeout, [&] {
    const bool could_look = core.captures.while_none([&] {
      if (driver.cuStreamQuery(stream) == CUDA_SUCCESS &&
          driver.cuStreamQuery(CU_STREAM_LEGACY) == CUDA_SUCCESS)
        status = core.submit(read);
    });
    return !could_look || status != CUDA_ERROR_NOT_READY ||
           driver.cuStreamQuery(stream) > CUDA_ERROR_NOT_READY;
  });
  if (status != CUDA_SUCCESS) return std::nullopt;
  for (const Mark& mark : marks) {
    if (mark.is_object() && std::ranges::count(words, mark.address) > 0) return mark.address;
  }
  return 0;
}

/// Newton, for one, hands its kernels an array of mesh ids.
uint64_t marked_id_behind(Core& core, uint64_t pointer, CUstream stream, const std::vector<Mark>& marks) {
  const auto array = core.accounts.table.find(pointer);
  if (!array || array->bytes > kLargestArrayOfIds || array->bytes % sizeof(uint64_t) != 0 ||
      std::ranges::none_of(
          marks, [&](const Mark& mark) { return mark.is_object() && mark.warp == array->site->library; }))
    return 0;
  if (const auto seen = core.accounts.quarantine.id_seen_in(array->address)) return *seen;
  const auto id = search_array(core, *array, stream, marks);
  if (id) core.accounts.quarantine.note_id_seen_in(array->address, *id);
  return id.value_or(0);
}

/// A native may give a half-built object a new descriptor, but do no other work on it unless it repairs it.
bool harms_own_object(const GuardedCall& call, const Work& work, const Mark& mark) {
  return mark.address == call.object_id() && (work.to != mark.address || work.from_host == nullptr);
}

/// The message of the mark that forbids this work, if one does.
std::optional<std::string> objection_to(Core& core, const Work& work, const GuardedCall* call) {
  std::vector<Mark> marks = core.accounts.quarantine.marks();
  if (call != nullptr) std::erase_if(marks, [&](const Mark& mark) { return call->repairs(mark); });
  std::vector<uint64_t> words = words_of(core.driver, work);
  for (size_t i = 0, arguments = call == nullptr ? words.size() : 0; i < arguments; ++i)
    words.push_back(marked_id_behind(core, words[i], work.kernel->stream, marks));
  words.push_back(work.from);
  for (const Mark& mark : marks) {
    if ((call != nullptr && harms_own_object(*call, work, mark)) ||
        std::ranges::any_of(words, [&](uint64_t word) { return mark.is_reached_by(word); }))
      return mark.message;
  }
  if (const auto array = core.accounts.table.find(work.to))
    core.accounts.quarantine.forget_contents(array->address);
  for (const Mark& mark : marks) {
    if (!mark.is_object() && work.to == mark.address)
      core.accounts.quarantine.remove(mark.address);  // It is filled anew.
  }
  return std::nullopt;
}

/// If there is no room for one, the native runs dry from here.
[[gnu::noinline]] void back_dry_ranges(Core& core, const Work& work, GuardedCall& call) {
  std::vector<uint64_t> words = words_of(core.driver, work);
  words.insert(words.end(), {work.from, work.to != call.object_id() ? work.to : 0});
  for (const uint64_t word : words) {
    for (const DryRanges::Range& range : core.dry_ranges.unbacked_ranges_at(word)) {
      if (call.is_dry) return;
      CUdeviceptr address = range.address;
      const Request request{.bytes = range.bytes,
                            .device = range.device,
                            .caller = VRAMGUARD_CALLER(),
                            .library = &call.warp().library};
      if (!range.can_be_backed() || core.ladder.allocate(request, &address, [&](size_t& /*taken*/) {
            return core.dry_ranges.back(range);
          }) != CUDA_SUCCESS) {
        call.stop(Failure::Cause::half_built_object, "It needs a buffer that an earlier failure left empty.");
      }
      call.note_freed(range.address);  // It was Warp's before this call.
    }
  }
}

void look_at_natives_work(Core& core, const Work& work, GuardedCall& call) {
  if (work.kernel) call.stop_if_empty();
  if (const auto why = core.accounts.quarantine.any() ? objection_to(core, work, &call) : std::nullopt)
    call.stop(Failure::Cause::half_built_object, *why);
  if (core.dry_ranges.any()) back_dry_ranges(core, work, call);
}

std::optional<CUresult> screen_natives_work(Core& core, const Work& work, GuardedCall& call) {
  if (!call.is_dry) look_at_natives_work(core, work, call);
  if (call.is_dry) {
    // A count that it reads straight from the runtime comes back as zero, which ends a loop.
    if (work.to_host != nullptr) std::memset(work.to_host, 0, work.bytes);
    if (work.from_host != nullptr)
      core.dry_ranges.change(work.to, [](DryRanges::Range& range) { range.missed_upload = true; });
    return CUDA_SUCCESS;
  }
  ++call.work_queued;
  if (work.kernel) {
    call.has_launched = true;
    CUstream stream = work.kernel->stream;
    if (!core.captures.any() || stream == nullptr || !core.driver.is_capturing(stream))
      call.has_launched_outside_capture = true;
  }
  return std::nullopt;
}

}  // namespace

std::optional<CUresult> screen_closely(const Work& work) {
  Core& own = core();
  if (GuardedCall* call = GuardedCall::running()) return screen_natives_work(own, work, *call);
  const auto why = own.accounts.quarantine.any() ? objection_to(own, work, nullptr) : std::nullopt;
  if (!why) return std::nullopt;
  set_failure({Failure::Cause::half_built_object, "",
               (work.kernel ? "A kernel" : "A copy") + (" was refused. " + *why)});
  failure_awaits_python = python::checks_launches();
  if (!failure_awaits_python) config().log.write(LogLevel::error, last_failure()->message);
  // Like a failed allocation, this leaves an error in Warp's runtime.
  for (const Mark& mark : own.accounts.quarantine.marks()) this_thread.note_out_of_memory(*mark.warp);
  return CUDA_ERROR_INVALID_VALUE;
}

}  // namespace vramguard::warp
