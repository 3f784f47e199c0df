// The search for the largest number that fits. It counts in units of `--step`.
#include <cmath>

#include "cli/fit/answer.hpp"
#include "cli/fit/bracket.hpp"
#include "cli/fit/forecast.hpp"
#include "common/format.hpp"
#include "planner/free_memory.hpp"

namespace vramguard::cli {
namespace {

/// Runs take long. Past this many, one is made only if the answer is not yet within the tolerance.
constexpr size_t kUsualRuns = 6;

// How many times larger the next number may be: while nothing is known of the growth, and once it is.
constexpr uint64_t kBlindLeap = 32;
constexpr uint64_t kLongestLeap = 1024;

// Without `--max`, the search gives up once the number has grown this much and the memory has not.
constexpr uint64_t kLevelRange = uint64_t{1} << 15;
constexpr uint64_t kLevelRangeInPool = uint64_t{1} << 30;

constexpr uint64_t kLargestNumber = uint64_t{1} << 53;

// A full device makes PyTorch and the pools give back what they can, so they waste less than in a small run.
// On a full GPU either wastes 0 to 5%, and an aim may be off by the tolerance either way.
constexpr double kMostIdleInCache = 0.04;
constexpr double kMostInGaps = 0.2;

/// What pools are taken to waste, until a run is large enough to show it.
constexpr double kUsualInGaps = 0.04;

double real(uint64_t count) { return static_cast<double>(count); }

class LargestSearch {
 public:
  LargestSearch(FitRuns& runs, const FitOptions& options)
      : runs_(runs),
        options_(options),
        first_(std::max<uint64_t>(1, (options.least + options.step - 1) / options.step)),
        last_((options.most > 0 ? options.most : kLargestNumber) / options.step),
        bracket_(options.tolerance) {}

  Answer find() {
    begin();
    while (answer_.best != nullptr && answer_.trouble == nullptr) {
      const Forecast forecast(answer_.completed);
      if (const auto bound = reason_to_stop(forecast)) {
        answer_.bound = *bound;
        if (*bound == Bound::memory || *bound == Bound::forecast) try_next_size(forecast);
        break;
      }
      if (const auto units = measuring_run(forecast)) {
        note(run_with(*units));
      } else {
        const uint64_t expected = expected_answer(forecast);
        note(run_with(aimed_run(expected)), expected);
      }
    }
    return answer_;
  }

 private:
  const Measurement& run_with(uint64_t units) {
    return runs_.run({std::min(units, last_) * options_.step, limit_});
  }

  void note(const Measurement& run, std::optional<uint64_t> expected = {}) {
    if (run.went_wrong()) {
      answer_.trouble = &run;
      return;
    }
    (run.completed() ? answer_.best : answer_.refused) = &run;
    if (run.completed()) answer_.completed.push_back(&run);
    bracket_.note(run.number() / options_.step, run.completed(), expected);
  }

  // The room is known only once a run has measured it.
  void begin() {
    const Measurement* first = &run_with(first_);
    if (first->completed() && first->processes == 0) return;
    if (first->completed()) runs_.look_for_preallocation(*first);
    if (first->completed() && options_.margin && first->room > 0) {
      limit_ = less_or_zero(first->room, options_.margin->of(first->room));
      const uint64_t held = first->demand + first->idle_cache + first->gaps;
      if (held > *limit_ || runs_.preallocation()) first = &run_with(first_);
    }
    note(*first);
  }

  double room() const {
    const uint64_t on_device = std::min(answer_.best->room, limit_.value_or(UINT64_MAX));
    return real(on_device) + real(runs_.room_on_host());
  }

  /// Whether the forecast says nothing, since the growth is inside a pool or the room is not known.
  bool is_blind() const { return runs_.preallocation() || answer_.best->room == 0; }

  /// Whether what grows has come to matter in the peak.
  bool has_seen_growth() const { return 2 * answer_.best->need >= 3 * answer_.completed.front()->need; }

  /// The need that would just fit: the room, less what caches and pools are likely to waste.
  double capacity() const {
    const Measurement& best = *answer_.best;
    const double demand = std::max(1.0, real(best.demand));
    const bool hides_gaps = best.gaps > 0 && 8 * demand < room();
    const double gaps = hides_gaps ? kUsualInGaps : real(less_or_zero(best.gaps, kReserveStep)) / demand;
    double bytes = room() / (1 + std::min(real(best.idle_cache) / demand, kMostIdleInCache) +
                             std::min(gaps, kMostInGaps));
    // A run that failed short of the room shows what is really wasted, or a little less.
    const double failed_at = answer_.refused != nullptr ? real(answer_.refused->failure_demand) : 0;
    if (failed_at > 0 && failed_at <= room()) bytes = std::min(bytes, 0.98 * failed_at);
    return std::max(bytes, real(best.need));
  }

  /// The most units whose bytes are within the capacity, and at least `low`.
  uint64_t most_within_capacity(FunctionRef<double(double number)> bytes_at) const {
    const double most = capacity() + 0.5;
    uint64_t low = bracket_.low();
    for (uint64_t high = kLargestNumber / options_.step + 1; low + 1 < high;) {
      const uint64_t middle = low + (high - low) / 2;
      (bytes_at(real(middle * options_.step)) <= most ? low : high) = middle;
    }
    return low;
  }

  uint64_t expected_answer(const Forecast& forecast) const {
    const Measurement* refused = answer_.refused;
    return most_within_capacity([&](double number) {
      if (refused == nullptr || refused->failure_demand == 0) return forecast.expected(number);
      // The failed run had reached this much, so a forecast of less there is too low.
      const double lacking = real(refused->failure_demand) - forecast.expected(real(refused->number()));
      const double way =
          (number - real(answer_.best->number())) / real(refused->number() - answer_.best->number());
      return forecast.expected(number) + std::max(0.0, lacking) * way;
    });
  }

  bool is_level(const Forecast& forecast) const {
    return is_blind() || forecast.at_most(2 * real(answer_.best->number())) <= real(answer_.best->need);
  }

  std::optional<Bound> reason_to_stop(const Forecast& forecast) const {
    const size_t made = runs_.all().size();
    if (bracket_.is_exact()) return Bound::memory;
    if (bracket_.low() == last_) return Bound::max;
    // The last of the usual runs is better spent on the next size.
    if (bracket_.is_closed() && (made + 1 >= kUsualRuns || !may_be_exact())) return Bound::memory;
    const uint64_t range = is_blind() ? kLevelRangeInPool : kLevelRange;
    if (!bracket_.high() && options_.most == 0 && is_level(forecast) && bracket_.low() / first_ >= range)
      return Bound::no_growth;
    const bool is_sure = made >= kUsualRuns && options_.tolerance > 0 && !is_blind() && has_seen_growth() &&
                         answer_.best->need <= answer_.best->room + runs_.room_on_host() &&
                         forecast.expected(real(bracket_.closing_high() * options_.step)) > room();
    return is_sure ? std::optional(Bound::forecast) : std::nullopt;
  }

  /// A run that is likely to fit, and that teaches the forecast. None once the answer can be aimed at.
  std::optional<uint64_t> measuring_run(const Forecast& forecast) const {
    const uint64_t low = bracket_.low();
    const size_t completed = answer_.completed.size();
    if (const auto high = bracket_.high()) {
      const bool is_lost = (completed == 1 || bracket_.streak() <= -2) && *high > 3 * low;
      return is_lost && !runs_.all().back().completed() ? std::optional(bracket_.middle()) : std::nullopt;
    }
    if (is_level(forecast)) return low * kBlindLeap;
    const uint64_t safe = most_within_capacity([&](double number) { return forecast.at_most(number); });
    // Nearly all of a tiny run may be fixed. One that the user sized is taken at its word.
    if (completed == 1)
      return low < kBlindLeap ? std::clamp(4 * safe, 4 * low, kBlindLeap * low)
                              : std::clamp(safe, low + low / 8, kBlindLeap * low);

    const uint64_t expected = expected_answer(forecast);
    const uint64_t farthest = low < kLargestNumber / kLongestLeap ? low * kLongestLeap : kLargestNumber;
    // Two runs hide a square that is still small. This much fits if it is up to a ninth of their growth.
    const auto despite_square = static_cast<uint64_t>(3 * std::sqrt(real(low) * real(safe)));
    const uint64_t between =
        std::min({safe, farthest, completed == 2 ? std::min(despite_square, expected / 3) : safe});
    if (between >= last_) return last_;
    const bool is_peak_level = answer_.best->need <= answer_.completed[completed - 2]->need * 101 / 100;
    const bool teaches = (completed == 2 && between >= 2 * low) || (is_peak_level && between > low + low / 4);
    if (teaches && between < expected) return between;
    return expected > farthest ? std::optional(farthest) : std::nullopt;
  }

  /// Where every byte counts as it is asked for, the forecast may be right to the unit, until a run refutes
  /// it.
  bool may_be_exact() const {
    const bool is_refuted = bracket_.streak() < 0 && !runs_.all().back().completed();
    return !is_blind() && !is_refuted && runs_.all().size() < kUsualRuns && answer_.best->idle_cache == 0 &&
           answer_.best->gaps < kReserveStep;
  }

  uint64_t aimed_run(uint64_t expected) const {
    if (is_blind()) return bracket_.middle();
    const bool is_trusted = may_be_exact() && expected < bracket_.high().value_or(UINT64_MAX);
    return is_trusted ? std::max(expected, bracket_.low() + 1) : bracket_.aim(expected);
  }

  void try_next_size(const Forecast& forecast) {
    if (is_blind() || runs_.room_on_host() > 0) return;
    const uint64_t number =
        std::min(bracket_.high().value_or(UINT64_MAX), bracket_.closing_high()) * options_.step;
    NextSize next{number,
                  static_cast<uint64_t>(std::llround(std::min(forecast.expected(real(number)), 1e18)))};
    if (answer_.refused != nullptr && answer_.refused->number() == number)
      next.need = std::max(next.need, answer_.refused->failure_demand);
    // Should the need jump at that size, the run must not take all of the host's memory.
    const auto most = static_cast<uint64_t>(room());
    if (runs_.all().size() < kUsualRuns && next.need <= 2 * most)
      next.spilled = &runs_.run({number, limit_, formatted("{}B", std::max(most, 8 * kReserveStep))});
    answer_.next = next;
  }

  FitRuns& runs_;
  const FitOptions& options_;
  const uint64_t first_;
  const uint64_t last_;
  Bracket bracket_;
  std::optional<uint64_t> limit_;  // What leaves the margin free.
  Answer answer_;
};

}  // namespace

Answer find_largest(FitRuns& runs, const FitOptions& options) { return LargestSearch(runs, options).find(); }

}  // namespace vramguard::cli
