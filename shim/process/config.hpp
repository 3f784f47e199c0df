#pragma once

#include "common/log.hpp"
#include "common/settings.hpp"

namespace vramguard {

/// The process's settings and its log. They never change once they are read.
struct Config {
  Settings settings;
  Log log;
};

/// Reads the environment once, when the process first touches CUDA or Warp, and warns about what is wrong in
/// it.
const Config& config();

}  // namespace vramguard
