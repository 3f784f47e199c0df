// The handlers of device work other than a plain launch. The guard screens it, and spill keeps it clear of
// moves.
#pragma once

#include <tuple>

#include "shim/hooks/handlers.hpp"

namespace vramguard::hooks {

/// Spill must be on.
inline CUresult submit_through_spill(Forward forward) { return core().spill->scheduler.submit(forward); }

/// Work whose addresses are not read.
struct Submit {
  template <class Real, class... Args>
  static CUresult handle(const HookCall& call, Real real, Args... args) {
    const auto describe = [&] {
      return warp::Work{.may_write_anywhere = !std::string_view(call.symbol).starts_with("cuStreamWait")};
    };
    if (const auto answer = warp::screen(describe)) return *answer;
    return config().settings.spill ? submit_through_spill([&] { return real(args...); }) : real(args...);
  }
};

/// A copy or a fill of one run of elements: where to, from where or with what, how many, and perhaps
/// attributes and a stream.
template <size_t ElementBytes>
struct Transfer {
  template <class Real, class To, class From, class... Rest>
  static CUresult handle(const HookCall& call, Real real, To to, From from, size_t count, Rest... rest) {
    const auto describe = [&] {
      return warp::Work{.to = if_of_type<CUdeviceptr>(to),
                        .from = if_of_type<CUdeviceptr>(from),
                        .to_host = if_of_type<void*>(to),
                        .from_host = if_of_type<const void*>(from),
                        .bytes = count * ElementBytes,
                        .caller = call.caller};
    };
    warp::new_arrays.remove(if_of_type<CUdeviceptr>(to));
    if (const auto answer = warp::screen(describe)) return *answer;
    if (!config().settings.spill) return real(to, from, count, rest...);
    const warp::Work work = describe();
    CUstream stream = std::get<sizeof...(rest)>(std::tuple(CUstream{}, rest...));  // The last, if any.
    return core().spill->scheduler.submit(
        {call.name_of(stream), spill::Transfer{{work.to, work.from}, work.bytes}},
        [&] { return real(to, from, count, rest...); });
  }

  template <class Wanted, class Argument>
  static Wanted if_of_type(Argument argument) {
    if constexpr (std::is_same_v<Argument, Wanted>) return argument;
    return {};
  }
};

}  // namespace vramguard::hooks
