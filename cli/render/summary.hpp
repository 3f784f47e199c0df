// Records as text.
#pragma once

#include "cli/render/ranks.hpp"
#include "cli/render/symbols.hpp"

namespace vramguard::cli {

/// One screen: how a process began and ended, its peak, its latest out-of-memory report, and the lines that
/// held the most. Several start with a table, and go on with the one that matters most.
std::string summary_as_text(std::span<const Rank> ranks, Symbols& symbols);

/// The same of every process, with every line, and the stacks of its failure and of its largest sites.
std::string full_text(std::span<const Rank> ranks, Symbols& symbols);

}  // namespace vramguard::cli
