#include "cli/render/site.hpp"

#include <nlohmann/json.hpp>

#include "common/site_name.hpp"
#include "record/naming.hpp"

#include <algorithm>

namespace vramguard::cli {
namespace {

/// The frame after the CUDA runtime's. A static one lies in the program itself, and ends with a `cudaMalloc`.
std::string first_outside_runtime(const std::vector<std::string>& stack) {
  const auto is_runtime = [](const std::string& frame) {
    const bool is_its_entry = frame.starts_with("cuda") && frame.size() > 4 &&
                              std::isupper(static_cast<unsigned char>(frame[4])) != 0;
    return is_its_entry || frame.starts_with("cudaError cuda") ||
           frame.find("libcudart") != std::string::npos;
  };
  const auto outside = std::find_if(stack.rbegin(), stack.rend(), is_runtime).base();
  return outside != stack.end() ? *outside : "an unrecorded place";
}

}  // namespace

SiteView::SiteView(const record::Site& site, Symbols& symbols)
    : figures(site),
      name(site_name(site.id)),
      library(site.library_name),
      holder(site.holder),
      native(site.native_name),
      library_line(vramguard::library_line(site.stack)) {
  for (const Frame& frame : site.stack) {
    stack.push_back(symbols.describe(frame));
    if (!is_glue(frame)) brief_stack.push_back(symbols.describe_briefly(frame));
  }
  const Frame* own = users_frame(site.stack);
  line = own != nullptr ? own->describe() : describe_thread(holder, site.thread);
  if (line.empty()) line = first_outside_runtime(brief_stack);
}

std::string SiteView::title() const {
  return name + " " + (native.empty() ? holder : printable(native)) + " at " + line +
         (library_line.empty() ? "" : ", via " + library_line);
}

std::string SiteView::indented_stack() const {
  std::string text;
  for (const std::string& frame : brief_stack) text += "    " + frame + "\n";
  return text;
}

Json SiteView::json() const {
  return {{"site", name},
          {"library", library},
          {"holder", holder},
          {"native", native.empty() ? Json() : Json(native)},
          {"kind", name_of(figures.kind)},
          {"device", figures.device},
          {"line", line},
          {"library_line", library_line.empty() ? Json() : Json(library_line)},
          {"stack", stack},
          {"first_request", figures.first_request.value},
          {"requests", figures.requests.value}};
}

std::string command_line(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + shell_quoted(word);
  return line;
}

}  // namespace vramguard::cli
