#pragma once

#include "cli/fit/verdict.hpp"
#include "cli/render/growth.hpp"

namespace vramguard::cli {

/// How one run of `fit` differs from the others.
struct Conditions {
  bool spills() const { return spill.value_or("off") != "off"; }

  std::optional<uint64_t> number = {};
  std::optional<uint64_t> limit = {};     ///< In place of the user's.
  std::optional<std::string> spill = {};  ///< In place of the user's, as the setting takes it.
};

/// One site's part in a run.
struct Holding {
  std::string holder;
  std::string line;
  bool is_one_request = false;  ///< As a preallocated pool is.
  double at_peak = 0;           ///< Its share of the demand. All sites' add up to that.
  double own_peak = 0;          ///< The most that it held at any time.
};

/// What one run showed. The figures are those of the process and the device that came closest to being full.
struct Measurement {
  /// `most_lent` is the cap on loans.
  Measurement(Conditions conditions, const Trial& trial, const Judge::Finding& finding, uint64_t most_lent,
              Symbols& symbols);

  bool completed() const { return verdict == FitVerdict::completed; }
  bool went_wrong() const { return verdict == FitVerdict::failed || verdict == FitVerdict::hung; }
  uint64_t number() const { return conditions.number.value_or(0); }
  double own_peak_of(uint64_t site) const {
    const auto found = holdings.find(site);
    return found != holdings.end() ? found->second.own_peak : 0;
  }

  Conditions conditions;
  FitVerdict verdict;
  std::string ending;
  std::string last_errors;
  Seconds duration;
  size_t processes = 0;  ///< Those that allocated.
  bool is_simulated = false;
  bool has_borrowed = false;

  uint64_t demand = 0;
  uint64_t need = 0;            ///< The demand, less the scratch that a loan could serve.
  uint64_t failure_demand = 0;  ///< The most that it asked for, if a refusal ended the run. Else zero.
  uint64_t all_demand = 0;      ///< The sum of the processes' peaks.
  uint64_t tensors = 0;
  uint64_t idle_cache = 0;
  uint64_t gaps = 0;
  uint64_t room = 0;  ///< Zero if it is not known.
  uint64_t outside = 0;
  uint64_t spilled = 0;
  std::map<uint64_t, Holding> holdings;  ///< By an id that is the same in every run.
  std::vector<GrowingSite> growing;      ///< Of all processes.

 private:
  void read_device(const record::Run& run, size_t device, uint64_t most_lent);
  void read_buffers(const record::Run& run, size_t device, Symbols& symbols);
  void read_tensors(const record::Run& run, size_t device, Symbols& symbols);
  Holding& holding_of(uint64_t id, const record::Site& site, Symbols& symbols);
};

}  // namespace vramguard::cli
