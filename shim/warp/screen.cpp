#include "shim/warp/screen.hpp"

#include "shim/warp/guarded_call.hpp"
#include "shim/warp/id_search.hpp"
#include "shim/warp/python.hpp"

namespace vramguard::warp {
namespace {

using Mark = Quarantine::Mark;

std::vector<Pointer> pointers_of(const Driver& driver, const Work& work) {
  std::vector<Pointer> pointers{{work.from, 0}};
  spill::Arguments arguments(driver);
  if (work.kernel) add_pointers(arguments, *work.kernel, pointers);
  return pointers;
}

std::optional<std::string> objection_to_pointers(std::span<const Pointer> pointers,
                                                 std::span<const Mark> marks) {
  for (const Mark& mark : marks) {
    if (std::ranges::any_of(pointers, [&](const Pointer& one) { return mark.is_reached_by(one.address); }))
      return mark.message;
  }
  return std::nullopt;
}

std::optional<std::string> objection_to_graph(Core& core, const Work& work, std::vector<Mark> marks) {
  const auto reach = graph_reaches()->of(work.graph);
  if (reach == nullptr) return std::nullopt;  // It is older than Warp.
  std::erase_if(marks, [&](const Mark& mark) {
    return mark.is_merely_empty || (!mark.is_object() && mark.serial <= reach->screened_to);
  });
  if (reach->is_opaque && !marks.empty())
    return "Not all of its kernels can be seen, so it may use what a failure left behind. " +
           marks.front().message;
  if (auto why = objection_to_pointers(reach->pointers, marks)) return why;
  return search_for_ids(core, reach->pointers, work.graph_stream, marks);
}

/// Keeps the books of a copy or a fill that may go ahead.
void note_transfer(Core& core, const Work& work, std::span<const Mark> marks) {
  // A fill repeats four bytes at most, which makes no id.
  if (work.may_write_anywhere) core.accounts.quarantine.forget_contents(0, SIZE_MAX);
  if (work.to != 0 && (work.from != 0 || work.from_host != nullptr))
    core.accounts.quarantine.forget_contents(work.to, work.bytes);
  for (const Mark& mark : marks) {
    if (!mark.is_object() && work.to == mark.address && work.bytes >= mark.bytes_in_use &&
        (mark.was_captured || !core.captures.any()))
      core.accounts.quarantine.remove(mark.address);  // It is filled anew.
  }
}

/// A native may give a half-built object a new descriptor, but do no other work on it unless it repairs it.
bool harms_own_object(const GuardedCall& call, const Work& work, const Mark& mark) {
  return mark.address == call.object_id() && (work.to != mark.address || work.from_host == nullptr);
}

/// The message of the mark that forbids this work, if one does.
std::optional<std::string> reason_to_refuse(Core& core, const Work& work, const GuardedCall* call) {
  std::vector<Mark> marks = core.accounts.quarantine.marks();
  if (call != nullptr) std::erase_if(marks, [&](const Mark& mark) { return call->repairs(mark); });
  if (work.graph != nullptr) return objection_to_graph(core, work, std::move(marks));
  for (const Mark& mark : marks) {
    if (call != nullptr && harms_own_object(*call, work, mark)) return mark.message;
  }
  const std::vector<Pointer> pointers = pointers_of(core.driver, work);
  if (auto why = objection_to_pointers(pointers, marks)) return why;
  if (!work.kernel) note_transfer(core, work, marks);
  if (!work.kernel || call != nullptr) return std::nullopt;
  return search_for_ids(core, pointers, work.kernel->stream, marks);
}

/// If there is no room for one, the native runs dry from here.
[[gnu::noinline]] void back_dry_ranges(Core& core, const Work& work, GuardedCall& call) {
  std::vector<Pointer> pointers = pointers_of(core.driver, work);
  pointers.push_back({work.to != call.object_id() ? work.to : 0});
  for (const Pointer& pointer : pointers) {
    for (const DryRanges::Range& range : core.dry_ranges.unbacked_ranges_at(pointer.address)) {
      if (call.is_dry) return;
      CUdeviceptr address = range.address;
      const Request request{.bytes = range.bytes,
                            .device = range.device,
                            .caller = VRAMGUARD_CALLER(),
                            .library = &call.warp().library};
      if (!range.can_be_backed() || core.ladder.allocate(request, &address, [&](size_t& /*taken*/) {
            return core.dry_ranges.back(range);
          }) != CUDA_SUCCESS) {
        call.lacks_earlier_buffer = range.owner != 0;
        call.stop(Failure::Cause::half_built_object, "It needs a buffer that an earlier failure left empty.");
      }
      call.note_freed(range.address);  // It was Warp's before this call.
    }
  }
}

void check_natives_work(Core& core, const Work& work, GuardedCall& call) {
  if (work.kernel) call.stop_if_empty();
  if (const auto why = core.accounts.quarantine.any() ? reason_to_refuse(core, work, &call) : std::nullopt)
    call.stop(Failure::Cause::half_built_object, *why);
  if (core.dry_ranges.any()) back_dry_ranges(core, work, call);
}

std::optional<CUresult> screen_natives_work(Core& core, const Work& work, GuardedCall& call) {
  if (!call.is_dry) check_natives_work(core, work, call);
  if (call.is_dry) {
    // A count that it reads straight from the runtime comes back as zero, which ends a loop.
    if (work.to_host != nullptr) std::memset(work.to_host, 0, work.bytes);
    if (work.from_host != nullptr)
      core.dry_ranges.change(work.to, [](DryRanges::Range& range) { range.missed_upload = true; });
    return CUDA_SUCCESS;
  }
  ++call.work_queued;
  if (work.kernel || call.is_rebuilt_by_upload(work.to)) {
    call.has_built = true;
    CUstream stream = work.kernel ? work.kernel->stream : nullptr;
    if (!core.captures.any() || (work.kernel && (stream == nullptr || !core.driver.is_capturing(stream))))
      call.has_built_outside_capture = true;
  }
  return std::nullopt;
}

}  // namespace

std::optional<CUresult> screen_closely(const Work& work) {
  Core& own = core();
  if (GuardedCall* call = GuardedCall::running()) return screen_natives_work(own, work, *call);
  const auto why = own.accounts.quarantine.any() ? reason_to_refuse(own, work, nullptr) : std::nullopt;
  if (!why) return std::nullopt;
  const char* what = work.kernel ? "A kernel" : work.graph != nullptr ? "The graph" : "A copy";
  set_failure({Failure::Cause::half_built_object, "", what + (" was refused. " + *why)});
  failure_awaits_python = python::checks_launches();
  const std::vector<Mark> marks = own.accounts.quarantine.marks();
  const Library& caller = library_of(reinterpret_cast<const void*>(work.caller.address));
  // Any library but Warp knows only the driver's code, which says nothing.
  if (!failure_awaits_python || std::ranges::count(marks, &caller, &Mark::warp) == 0)
    config().log.write(LogLevel::error, last_failure()->message);
  // Like a failed allocation, this leaves an error in Warp's runtime.
  for (const Mark& mark : marks) this_thread.note_out_of_memory(*mark.warp);
  return CUDA_ERROR_INVALID_VALUE;
}

}  // namespace vramguard::warp
