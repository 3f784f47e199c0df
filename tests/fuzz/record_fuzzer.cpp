// Any bytes as a record, through the reader and every view.
#include <sys/mman.h>

#include <cstdlib>
#include <sstream>

#include "cli/render/html.hpp"
#include "cli/render/run.hpp"
#include "cli/render/summary.hpp"
#include "cli/render/torch_snapshot.hpp"
#include "cli/render/trace.hpp"
#include "common/descriptor.hpp"

namespace {

using namespace vramguard;

/// A record is mostly unused room, which would take most of the mutations. An input leaves it out: a zero
/// byte and a count stand for that many zeros, or for 4 KiB each past 128.
std::string expanded(std::span<const uint8_t> input) {
  constexpr size_t kLargest = 1 << 20;
  std::string bytes;
  for (size_t i = 0; i < input.size() && bytes.size() < kLargest; ++i) {
    if (input[i] != 0 || i + 1 == input.size()) {
      bytes += static_cast<char>(input[i]);
      continue;
    }
    const size_t count = input[++i];
    bytes.append(count > 128 ? (count - 128) * 4096 : count, '\0');
  }
  return bytes;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Descriptor file(memfd_create("record", MFD_CLOEXEC));
  const std::string bytes = expanded({data, size});
  if (write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) std::abort();
  auto run = record::read("/proc/self/fd/" + std::to_string(file.get()));
  if (!run) return 0;
  for (record::Site& site : (*run).sites) {
    for (Frame& frame : site.stack)
      frame.file.insert(0, "/dev/null/");  // So that no input has a file opened.
  }
  cli::Symbols symbols;
  const auto ranks = cli::as_ranks({&*run, 1});
  cli::summary_as_text(ranks, symbols);
  cli::full_text(ranks, symbols);
  std::ostringstream json;
  cli::JsonReport(json).add(*run, symbols);
  for (const auto view : {cli::write_html, cli::write_trace, cli::write_torch_snapshot}) {
    OutputFile out("/dev/null");
    view(ranks, symbols, out);
  }
  return 0;
}

// The page's script is not under test.
extern "C" const char vramguard_page_start[] = "", vramguard_page_end[] = "";  // NOLINT(*-avoid-c-arrays)
