// The end of the out-of-memory report: what was really lacking, and what to do about it.
#include <algorithm>

#include "common/format.hpp"
#include "common/text.hpp"
#include "record/naming.hpp"
#include "shim/accounts/report.hpp"

namespace vramguard {
namespace {

constexpr uint64_t kDevicePage = 2 * kMiB;

struct Lack {
  uint64_t needed = 0;   ///< What the device had to give, which may be more than was asked for.
  uint64_t missing = 0;  ///< Zero if the figures do not tell.
  std::string reasons;   ///< Sentences, each with a space after it. Never empty if enough seems to be free.
};

Lack measure_lack(const Shortfall& shortfall, const Circumstances& then) {
  const uint64_t request = std::min(shortfall.request_bytes, shortfall.bytes);
  const uint64_t held_before = shortfall.bytes - request;  // By a native, which has since given it back.
  const Kind kind = shortfall.site != nullptr ? shortfall.site->figures->kind : Kind::plain;
  const bool seems_to_fit = shortfall.bytes <= then.free_bytes;
  Lack lack{shortfall.bytes};
  if (shortfall.driver_call != nullptr && request == 0) {
    lack.reasons = formatted("The driver does not say how much {} needs. ", shortfall.driver_call);
    return lack;
  }

  if (kind == Kind::pool || kind == Kind::graph) {
    lack.needed = held_before + in_reserve_steps(request);
    if (lack.needed > shortfall.bytes) {
      lack.reasons = formatted("{} by {} at a time, so it needed {}. ",
                               kind == Kind::pool ? "A pool grows" : "Graphs' memory grows",
                               format_size(kReserveStep), format_size(lack.needed));
    }
  } else if (seems_to_fit && held_before + round_up(request, kDevicePage) > then.free_bytes) {
    lack.needed = held_before + round_up(request, kDevicePage);
    lack.reasons = formatted("The driver gives whole pages of {}, so it needed {}. ",
                             format_size(kDevicePage), format_size(lack.needed));
  }

  // Reserves are trimmed whenever that could make room, so what is still idle then cannot be handed back.
  const uint64_t stuck = seems_to_fit ? less_or_zero(then.idle_bytes, held_before) : 0;
  if (stuck > 0) {
    lack.reasons += formatted("Of what is free, {} lies in pieces that pools and graphs did not hand back. ",
                              format_size(stuck));
  }
  lack.missing = less_or_zero(lack.needed, less_or_zero(then.free_bytes, stuck));
  if (lack.missing == 0 && then.usage.real.total > 0) {
    lack.reasons +=
        "The driver could not give all that it shows as free: it keeps some for itself, the rest "
        "can be in pieces, and others may have freed some since. ";
  }
  return lack;
}

bool jax_preallocates() {
  const std::string value = lowercase(record::environment_value("XLA_PYTHON_CLIENT_PREALLOCATE"));
  return value != "false" && value != "0";
}

/// A line for each cache that is large enough to matter.
std::string advise_on_caches(const Shortfall& shortfall, const Caches& caches, uint64_t missing) {
  const auto matters = [&](uint64_t bytes) { return bytes > 0 && bytes >= missing; };
  const Site* asker = shortfall.site;
  std::string advice;
  if (matters(caches.idle_in_pytorch)) {
    // PyTorch empties its cache by itself before it gives up. What is left lies between tensors.
    if (asker == nullptr || !is_pytorch_cache(*asker)) {
      advice += formatted("\n  PyTorch keeps {} as idle cache: call torch.cuda.empty_cache() first.",
                          format_size(caches.idle_in_pytorch));
    } else if (asker->figures->kind == Kind::plain) {
      advice += formatted(
          "\n  PyTorch's {} of idle cache is in pieces: try "
          "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
          format_size(caches.idle_in_pytorch));
    }
  }
  if (matters(caches.held_by_jax) && jax_preallocates()) {
    advice += formatted(
        "\n  JAX holds {}, which it takes at its start, needed or not: set "
        "XLA_PYTHON_CLIENT_PREALLOCATE=false.",
        format_size(caches.held_by_jax));
  }
  if (matters(caches.held_by_cupy) && (asker == nullptr || asker->holder != kCuPy)) {
    advice += formatted(
        "\n  Some of CuPy's {} may be idle: call cupy.get_default_memory_pool().free_all_blocks() first.",
        format_size(caches.held_by_cupy));
  }
  return advice;
}

/// `CMD` where the process's own is not what the user typed, or could not be typed again.
std::string command_to_repeat() {
  constexpr size_t kLongest = 100;
  std::string command;
  for (const std::string& word : record::own_command()) command += " " + shell_quoted(word);
  const bool is_fit = !command.empty() && command.size() <= kLongest && command == printable(command) &&
                      command.find("***") == std::string::npos && record::environment_value("RANK").empty();
  return is_fit ? command.substr(1) : "CMD";
}

}  // namespace

std::string describe_way_out(const Shortfall& shortfall, const Circumstances& then,
                             std::string_view besides) {
  if (shortfall.injected) return "VRAMGUARD_FAIL_AT made the device look full.";
  const Usage& usage = then.usage;
  const auto [needed, missing, reasons] = measure_lack(shortfall, then);
  const bool is_by_limit = then.is_stopped_by_limit(needed);
  const bool could_never_fit = usage.real.total > 0 && needed > usage.limited.total;
  std::string advice = formatted("Free {}{}{}", missing > 0 ? format_size(missing) : "some device memory",
                                 besides.empty() ? " and call again" : ", or ", besides);
  if (could_never_fit) {
    advice = besides.empty() ? "ask for less" : besides;
    advice.front() = static_cast<char>(advice.front() - 'a' + 'A');
  }
  // Where not even the least step fits under the limit, asking for less is no use.
  if (could_never_fit && is_by_limit && needed > shortfall.bytes && usage.limited.total < kReserveStep) {
    advice = "Raise VRAMGUARD_LIMIT";
  } else if (is_by_limit) {
    advice += ", or raise VRAMGUARD_LIMIT";
  } else if (!could_never_fit && missing > 0 && missing <= usage.other_bytes &&
             usage.limited.total == usage.real.total) {
    advice += ", or stop the other processes";
  }
  if (!shortfall.why_no_spill.empty()) advice += ".\n  It was not spilled: " + shortfall.why_no_spill;
  return reasons + advice + "." + (could_never_fit ? "" : advise_on_caches(shortfall, then.caches, missing)) +
         (shortfall.at_floor && usage.host ? "\n  " + usage.host->describe(usage.limited.total) : "");
}

std::string describe_next_command(const Shortfall& shortfall, const Circumstances& then,
                                  const Settings& settings, const std::string& record) {
  const std::string lead =
      "That is only what this one request lacked; the program may need more after it.\n  ";
  const std::string_view limit = record::environment_value("VRAMGUARD_LIMIT");
  const auto run_with = [&](std::string_view flag) {
    return formatted("vramguard run {}{} -- {}", settings.limit ? "--limit " + shell_quoted(limit) + " " : "",
                     flag, command_to_repeat());
  };
  // On unified memory the host has nothing more to give.
  if (!settings.spill && !then.usage.host && shortfall.why_no_spill.empty())
    return lead + "To go on in host memory: " + run_with("--spill");
  return lead + "To see what held memory over time: " +
         (record.empty() ? run_with("--report run.vg")
                         : "vramguard report " + printable(shell_quoted(record)));
}

}  // namespace vramguard
