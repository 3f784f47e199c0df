#include "record/naming.hpp"

#include "common/format.hpp"
#include "common/text.hpp"

#include <algorithm>

namespace vramguard {
namespace {

struct Known {
  std::string_view mark;
  std::string_view name;
};

/// By the start of a library's file name.
constexpr auto kLibraries = std::to_array<Known>({{"libc10", kPyTorch},
                                                  {"libtorch", kPyTorch},
                                                  {"warp.so", "Warp"},
                                                  {"xla_cuda", kJax},
                                                  {"libjax", kJax},
                                                  {"libtensorflow", "TensorFlow"},
                                                  {"libnccl", "NCCL"},
                                                  {"libcublas", "cuBLAS"},
                                                  {"libcudnn", "cuDNN"},
                                                  {"libcufft", "cuFFT"},
                                                  {"libcusolver", "cuSOLVER"},
                                                  {"libcusparse", "cuSPARSE"},
                                                  {"libcurand", "cuRAND"},
                                                  {"libnvinfer", "TensorRT"},
                                                  {"libonnxruntime", "ONNX Runtime"},
                                                  {"libggml", "ggml"},
                                                  {"librmm", "RMM"}});

/// By a part of a file's path. The first three are also found outside site-packages: source checkouts, and
/// generated code.
constexpr auto kFrameworks = std::to_array<Known>({{"/warp/_src/", "Warp"},
                                                   {"/torchinductor_", kPyTorch},
                                                   {"<eval_with_key>", kPyTorch},
                                                   {"-packages/warp/", "Warp"},
                                                   {"-packages/torch", kPyTorch},
                                                   {"-packages/jax", kJax},
                                                   {"-packages/cupy", kCuPy},
                                                   {"-packages/numba", "Numba"},
                                                   {"-packages/triton/", "Triton"}});

constexpr std::string_view kPackages = "-packages/";
constexpr std::string_view kNewton = "/newton/_src/";

std::string_view framework_of(std::string_view path) {
  const auto* known =
      std::ranges::find_if(kFrameworks, [&](const Known& one) { return contains(path, one.mark); });
  return known != kFrameworks.end() ? known->name : "";
}

/// From the nearest to the user to the farthest.
enum class Author : uint8_t { user, text, installed_program, library, framework, python, no_python };

Author author_of(const Frame& frame) {
  const std::string_view file = frame.file;
  if (!frame.is_python()) return Author::no_python;
  if (contains(file, kNewton)) return Author::library;
  if (!framework_of(file).empty()) return Author::framework;
  if (file == "<string>") return Author::text;  // `python -c`, but also a dataclass's generated methods.
  if (contains(file, "/site-packages/") || contains(file, "/dist-packages/"))
    return Author::installed_program;
  if (contains(file, "/lib/python3") || contains(file, "/lib64/python3") || file.starts_with("<frozen ") ||
      file.starts_with("<vramguard")) {
    return Author::python;
  }
  const bool is_launcher = !file.ends_with(".py") && file.ends_with("/bin/" + std::string(file_name(file)));
  return is_launcher ? Author::installed_program : Author::user;
}

bool is_glue_library(std::string_view name) {
  static constexpr std::array kStarts{"libffi", "_ctypes.", "_cffi_backend", "libpython3", "python3"};
  return name == "python" ||
         std::ranges::any_of(kStarts, [&](const char* start) { return name.starts_with(start); });
}

bool is_extension_module(std::string_view name) {
  return contains(name, ".cpython-") || contains(name, ".abi3");
}

/// From the package's own folder on, or else whole.
std::string_view within_package(std::string_view path) {
  if (const size_t at = path.rfind(kPackages); at != std::string_view::npos)
    return path.substr(at + kPackages.size());
  const size_t checkout = std::min(path.rfind(kNewton), path.rfind("/warp/_src/"));
  return checkout != std::string_view::npos ? path.substr(checkout + 1) : path;
}

/// Empty for a frame that only passes on someone else's call.
std::string_view holder_by(const Frame& frame) {
  const std::string_view name = file_name(frame.file);
  if (is_glue(frame) || name.starts_with("libcudart") || contains(frame.file, "-packages/cuda/")) return "";
  if (const std::string_view framework = framework_of(frame.file); !framework.empty()) return framework;
  if (const std::string_view inside = within_package(frame.file); inside.size() < frame.file.size())
    return inside.substr(0, inside.find_first_of("/."));
  if (frame.is_python()) return author_of(frame) == Author::user ? name : "";
  return is_extension_module(name) ? name.substr(0, name.find('.')) : "";
}

}  // namespace

bool is_glue(const Frame& frame) {
  if (!frame.is_python()) return is_glue_library(file_name(frame.file));
  return frame.file.ends_with("/ctypes/__init__.py") || frame.file.starts_with("<vramguard");
}

std::string holder_of(std::string_view library, std::span<const Frame> stack) {
  const auto* known =
      std::ranges::find_if(kLibraries, [&](const Known& one) { return library.starts_with(one.mark); });
  if (known != kLibraries.end()) return std::string(known->name);
  const bool is_only_glue = is_glue_library(library);
  if (!is_only_glue && !is_extension_module(library)) return printable(library);
  for (const Frame& frame : stack) {
    if (const std::string_view holder = holder_by(frame); !holder.empty()) return printable(holder);
  }
  return is_only_glue ? "the program" : printable(library);
}

const Frame* users_frame(std::span<const Frame> stack) {
  const auto nearest = std::ranges::min_element(stack, {}, author_of);
  return nearest != stack.end() && nearest->is_python() ? &*nearest : nullptr;
}

std::string library_line(std::span<const Frame> stack) {
  const Frame* own = users_frame(stack);
  if (own == nullptr) return "";
  const std::span called(stack.data(), own);
  const auto distance = [](const Frame& frame) {
    const Author author = author_of(frame);
    return author == Author::text ? Author::python : author;
  };
  const auto nearest = std::ranges::min_element(called, {}, distance);
  if (nearest == called.end() || distance(*nearest) > Author::framework) return "";
  return Frame{std::string(within_package(nearest->file)), nearest->function, nearest->position}.describe();
}

std::string describe_thread(std::string_view holder, ThreadRole role) {
  if (role == ThreadRole::backward_pass) return "PyTorch's backward pass";
  const bool is_framework = std::ranges::count(kFrameworks, holder, &Known::name) > 0;
  return role == ThreadRole::beside_python && is_framework ? formatted("one of {}'s own threads", holder)
                                                           : "";
}

std::string describe_unread_python(std::string_view python) {
  return formatted(
      "vramguard cannot read the frames of {}, so sites have no line of Python, and those that differ only "
      "in Python count as one",
      printable(python));
}

}  // namespace vramguard
