#include "cli/render/fit.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/fit/breakdown.hpp"
#include "cli/launch.hpp"
#include "cli/render/site.hpp"
#include "cli/render/table.hpp"
#include "common/format.hpp"
#include "common/text.hpp"
#include "record/line_groups.hpp"
#include "record/naming.hpp"
#include "record/secrets.hpp"

namespace vramguard::cli {
namespace {

constexpr size_t kRowsOfShares = 8;
constexpr size_t kRowsOfGrowth = 5;

using Shares = std::map<std::string, Breakdown::Share>;

uint64_t whole(double bytes) { return static_cast<uint64_t>(std::llround(std::max(0.0, bytes))); }

auto largest_shares(const Shares& shares) {
  return largest_first(shares, [](const Breakdown::Share& share) { return share.bytes(); });
}

/// The run whose memory is described.
const Measurement* described_run(const Answer& answer) {
  return answer.unconstrained != nullptr ? answer.unconstrained : answer.best;
}

Breakdown breakdown_of(const Answer& answer) {
  return answer.unconstrained != nullptr ? Breakdown({&answer.unconstrained, 1})
                                         : Breakdown(answer.completed);
}

/// Memory that grows may be what ends every run.
std::span<const GrowingSite> growth_of(const Answer& answer) {
  for (const Measurement* run : {described_run(answer), answer.refused, answer.trouble}) {
    if (run != nullptr) return run->growing;
  }
  return {};
}

bool was_simulated(const FitView& fit) {
  return std::ranges::any_of(fit.runs.all(), &Measurement::is_simulated);
}

uint64_t room_of(const Measurement& run) {
  return std::min(run.room, run.conditions.limit.value_or(run.room));
}

std::string describe_bound(const Answer& answer) {
  switch (answer.bound) {
    case Bound::memory:
      return formatted("{} ran out of memory", answer.refused->number());
    case Bound::forecast:
      return formatted("{} is predicted not to fit",
                       answer.next ? std::to_string(answer.next->number) : "more");
    case Bound::max:
      return "--max allows no more";
    case Bound::no_growth:
      break;
  }
  return "the memory did not grow with the number, so the search stopped there; --max takes it further";
}

std::string describe_largest(const Answer& answer) {
  const Measurement& best = *answer.best;
  return formatted("The largest that fits is {}. It ran with {} in use{}, and {}.\n", best.number(),
                   format_size(best.demand), best.room > 0 ? " of " + format_size(room_of(best)) : "",
                   describe_bound(answer));
}

std::string describe_need(const Answer& answer) {
  const Measurement& first = *answer.unconstrained;
  const std::string need = format_size(answer.needed_bytes);
  std::string text = formatted("It needs about {}, as estimated from one run.\n", need);
  if (answer.is_confirmed) {
    text = formatted("It needs {}. It ran with --limit {}MiB", need,
                     round_up(answer.best->conditions.limit.value_or(first.room), kMiB) / kMiB);
    const Measurement* refused = answer.refused;
    if (refused != nullptr)
      text += formatted(", and not with {}MiB", refused->conditions.limit.value_or(0) / kMiB);
    text += ".\n";
  } else if (answer.refused != nullptr) {
    text += formatted("That is more than the {} here, so it ran with --spill, and kept {} on the host.\n",
                      format_size(answer.refused->room), format_size(first.spilled));
    text += "With {} in place of a size in the command, fit finds the largest that fits.\n";
  }
  if (first.idle_cache > 0)
    text += formatted("Given the room, PyTorch's cache held another {}.\n", format_size(first.idle_cache));
  if (first.outside == 0) return text;
  return text + formatted("Contexts, modules and other processes took another {} of this device.\n",
                          format_size(first.outside));
}

std::string describe_refusal(const Measurement& run) {
  const bool has_spilled = run.conditions.spills();
  std::string text = run.conditions.number
                         ? formatted("Nothing fits: {} ran out of memory", run.number())
                         : formatted("It ran out of memory{}", has_spilled ? ", with --spill too" : "");
  if (run.failure_demand > 0) {
    text += formatted(". It had come to need {}, and the device had {} for it",
                      format_size(run.failure_demand), format_size(room_of(run)));
  }
  return text +
         (run.conditions.number ? ".\nWith a number in place of {}, fit says how much it needs.\n" : ".\n");
}

std::string as_share_table(const Shares& shares, const std::string& heading, bool is_split, uint64_t number) {
  std::vector<std::vector<std::string>> rows{{"IN USE", heading}};
  if (is_split) rows = {{"FIXED", "GROWING", "EACH", heading}};
  for (const auto& [name, share] : largest_shares(shares)) {
    if (rows.size() > kRowsOfShares)
      return as_table(rows) + formatted("and {} more\n", shares.size() - kRowsOfShares);
    auto& row = rows.emplace_back(1, format_size(whole(share.fixed)));
    if (is_split) {
      row.push_back(format_size(whole(share.growing)));
      row.push_back(format_size(whole(share.growing / static_cast<double>(number))));
    }
    row.push_back(shortened(name));
  }
  return as_table(rows);
}

std::string describe_breakdown(const Answer& answer) {
  const Breakdown parts = breakdown_of(answer);
  const uint64_t number = answer.best->number();
  std::string text = "\n" + as_share_table(parts.by_holder, "HOLDER", parts.is_split, number) + "\n" +
                     as_share_table(parts.by_line, "LINE", parts.is_split, number);
  if (parts.power && *parts.power >= 1.15)
    text += formatted("The growing part rises with the number to the power of {:.1f}. EACH is its average.\n",
                      *parts.power);
  return text;
}

Words spill_command(const FitView& fit, const NextSize& next) {
  Words flags{"--spill"};
  if (const auto with_margin = fit.answer.best->conditions.limit)
    flags.insert(flags.begin(), {"--limit", formatted("{}MiB", *with_margin / kMiB)});
  Words words = Launch::run_command(flags, fit.command.as_typed(next.number));
  words.front() = "vramguard";
  return words;
}

std::string describe_next_size(const FitView& fit, const NextSize& next) {
  const Measurement& best = *fit.answer.best;
  std::string text = formatted("\nThe next size up, {}, needs about {}. With --spill it ", next.number,
                               format_size(next.need));
  if (next.spilled == nullptr) {
    const uint64_t excess = less_or_zero(next.need, room_of(best));
    text += excess > 0 ? formatted("would keep at least {} on the host", format_size(excess))
                       : "would keep on the host only as much as caches and pools waste";
  } else if (next.spilled->completed()) {
    text += formatted("kept {} on the host, and took {:.1f} s where {} took {:.1f} s",
                      format_size(next.spilled->spilled), next.spilled->duration.count(), best.number(),
                      best.duration.count());
  } else {
    const bool ran_out = next.spilled->verdict == FitVerdict::out_of_memory;
    return text + formatted("did not complete ({}).\n", ran_out ? "out of memory" : next.spilled->ending);
  }
  return text + ":\n  " + printable(command_line(spill_command(fit, next))) + "\n";
}

std::string describe_preallocation(const Preallocation& pool) {
  return formatted(
      "{} preallocates {:.0f}% of the room, needed or not, at {}. What goes on inside that pool cannot be "
      "seen, "
      "so the answer comes from runs alone.{}",
      pool.site.holder, 100 * pool.share, shortened(pool.site.line),
      pool.site.holder == kJax ? " XLA_PYTHON_CLIENT_MEM_FRACTION sets the share." : "");
}

std::string describe_caveats(const FitView& fit) {
  const Measurement& best = *fit.answer.best;
  std::string text;
  if (const auto& pool = fit.runs.preallocation()) text += describe_preallocation(*pool) + "\n";
  if (best.has_borrowed)
    text += "That run borrowed host memory for Warp's natives. --loan 0 rules that out.\n";
  if (best.processes > 1) {
    text += formatted("The figures are those of the fullest of {} processes. Their peaks add up to {}.\n",
                      best.processes, format_size(best.all_demand));
  }
  return text;
}

Json share_as_json(const Breakdown::Share& share, bool is_split, uint64_t number) {
  const auto if_split = [&](double bytes) { return is_split ? Json(whole(bytes)) : Json(); };
  return {{"bytes", whole(share.bytes())},
          {"fixed_bytes", if_split(share.fixed)},
          {"growing_bytes", if_split(share.growing)},
          {"bytes_each", if_split(share.growing / static_cast<double>(std::max<uint64_t>(number, 1)))}};
}

Json breakdown_as_json(const Answer& answer) {
  const Breakdown parts = breakdown_of(answer);
  const uint64_t number = answer.best->number();
  Json json = share_as_json(parts.all, parts.is_split, number);
  json["power"] = parts.power ? Json(*parts.power) : Json();
  for (const auto& [key, shares] : {std::pair("holder", &parts.by_holder), {"line", &parts.by_line}}) {
    Json& list = json[key + std::string("s")] = Json::array();
    for (const auto& [name, share] : largest_shares(*shares))
      list.emplace_back(Json{{key, name}}).update(share_as_json(share, parts.is_split, number));
  }
  return json;
}

Json or_null(std::optional<uint64_t> value) { return value ? Json(*value) : Json(); }

Json run_as_json(const Measurement& run) {
  return {{"number", or_null(run.conditions.number)},
          {"limit_bytes", or_null(run.conditions.limit)},
          {"with_spill", run.conditions.spills()},
          {"outcome", kFitVerdictNames.at(static_cast<size_t>(run.verdict))},
          {"ending", run.ending},
          {"seconds", run.duration.count()},
          {"processes", run.processes},
          {"in_use_bytes", run.demand},
          {"lendable_bytes", less_or_zero(run.demand, run.need)},
          {"idle_cache_bytes", run.idle_cache},
          {"gap_bytes", run.gaps},
          {"room_bytes", run.room},
          {"outside_bytes", run.outside},
          {"spilled_bytes", run.spilled},
          {"borrowed", run.has_borrowed},
          {"bytes_at_failure", run.failure_demand > 0 ? Json(run.failure_demand) : Json()}};
}

Json next_size_as_json(const FitView& fit, const NextSize& next) {
  const bool is_measured = next.spilled != nullptr && next.spilled->completed();
  return {{"number", next.number},
          {"needed_bytes", next.need},
          {"measured", is_measured},
          {"spilled_bytes",
           is_measured ? next.spilled->spilled : less_or_zero(next.need, room_of(*fit.answer.best))},
          {"seconds", is_measured ? Json(next.spilled->duration.count()) : Json()},
          {"command", mask_secrets(spill_command(fit, next))}};
}

}  // namespace

std::string describe_trouble(const FitView& fit, const Measurement& run) {
  const bool has_hung = run.verdict == FitVerdict::hung;
  std::string text = formatted("the command {}{} ({}), {}", has_hung ? "hung" : "failed",
                               run.conditions.number ? formatted(" with {}", run.number()) : "", run.ending,
                               has_hung ? "so there is no answer" : "and not for lack of device memory");
  if (has_hung) text += ". --timeout gives it longer";
  if (run.conditions.number && fit.answer.best != nullptr)
    text += formatted(". The largest that had completed is {}", fit.answer.best->number());
  if (run.conditions.number) text += ". If it does not take that number, use --min, --max or --step";
  if (const auto& pool = fit.runs.preallocation()) text += ". " + describe_preallocation(*pool);
  if (run.last_errors.empty()) return text;
  return text + "\n" + run.last_errors.substr(0, run.last_errors.size() - 1);
}

std::string fit_as_text(const FitView& fit) {
  const Answer& answer = fit.answer;
  std::string growth = growth_as_text("\nWarning: memory", growth_of(answer), kRowsOfGrowth);
  if (answer.trouble != nullptr) return growth;
  const std::string tally = formatted("\n{}{}.\n", count_of(fit.runs.all().size(), "run"),
                                      was_simulated(fit) ? ", on the simulated driver" : "");
  if (answer.best == nullptr) return describe_refusal(*answer.refused) + growth + tally;
  return (fit.command.takes_number() ? describe_largest(answer) : describe_need(answer)) +
         describe_caveats(fit) + describe_breakdown(answer) +
         (answer.next ? describe_next_size(fit, *answer.next) : "") + growth + tally;
}

Json fit_as_json(const FitView& fit) {
  static constexpr std::array kBounds{"memory", "forecast", "max", "no-growth"};
  const Answer& answer = fit.answer;
  const bool is_answered = answer.best != nullptr && answer.trouble == nullptr;
  Json json{{"format", 1}, {"command", mask_secrets(fit.typed)}, {"simulated", was_simulated(fit)}};
  if (fit.command.takes_number()) {
    json["largest"] = is_answered ? Json(answer.best->number()) : Json();
    json["bound"] = is_answered ? Json(kBounds.at(static_cast<size_t>(answer.bound))) : Json();
    json["too_large"] = answer.refused != nullptr ? Json(answer.refused->number()) : Json();
    json["next"] = answer.next ? next_size_as_json(fit, *answer.next) : Json();
  } else {
    json["needed_bytes"] = is_answered ? Json(answer.needed_bytes) : Json();
    json["confirmed"] = answer.is_confirmed;
    json["fits"] = fit.runs.all().front().completed();
  }
  json["error"] = answer.trouble != nullptr ? run_as_json(*answer.trouble) : Json();
  json["memory"] = is_answered ? breakdown_as_json(answer) : Json();
  json["preallocation"] = nullptr;
  if (const auto& pool = fit.runs.preallocation())
    json["preallocation"] = {
        {"holder", pool->site.holder}, {"line", pool->site.line}, {"share", pool->share}};
  json["growing"] = growth_as_json(growth_of(answer));
  Json& runs = json["runs"] = Json::array();
  for (const Measurement& run : fit.runs.all()) runs.push_back(run_as_json(run));
  return json;
}

}  // namespace vramguard::cli
