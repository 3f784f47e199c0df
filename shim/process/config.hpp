#pragma once

#include "common/log.hpp"
#include "common/settings.hpp"

namespace vramguard {

struct Config {
  Settings settings;
  Log log;
};

/// Reads the environment once, when the process first touches CUDA or Warp, and warns about what is wrong in
/// it.
const Config& config();

}  // namespace vramguard
