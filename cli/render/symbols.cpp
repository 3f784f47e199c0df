#include "cli/render/symbols.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <filesystem>

#include "cli/own_files.hpp"
#include "common/text.hpp"

namespace vramguard::cli {
namespace {

std::string demangled(const char* name) {
  const std::unique_ptr<char, void (*)(void*)> readable(abi::__cxa_demangle(name, nullptr, nullptr, nullptr),
                                                        std::free);
  return readable != nullptr && std::string_view(name).starts_with("_Z") ? readable.get() : name;
}

/// With `...` inside each outermost pair of brackets that holds more than `longest` letters.
std::string collapsed(std::string_view name, char open, char close, size_t longest) {
  std::string result;
  size_t depth = 0;
  size_t start = 0;
  for (size_t i = 0; i < name.size(); ++i) {
    result += name[i];
    const std::string_view before = name.substr(0, i);
    const bool is_operator = open == '<' && (before.ends_with("operator") || before.ends_with("operator<") ||
                                             before.ends_with("operator>") || before.ends_with('-'));
    if (is_operator) continue;
    if (name[i] == open && depth++ == 0) start = result.size();
    if (name[i] != close || depth == 0) continue;
    --depth;
    if (depth == 0 && result.size() - 1 - start > longest)
      result.replace(start, result.size() - 1 - start, "...");
  }
  return result;
}

std::string briefly(std::string_view function) {
  constexpr size_t kLongestParameters = 30;
  return collapsed(collapsed(function, '<', '>', 0), '(', ')', kLongestParameters);
}

struct Function {
  Dwarf_Addr begin;
  Dwarf_Addr end;
  const char* name;
};

/// One range of the code of a compilation unit.
struct Unit {
  Dwarf_Addr begin;
  Dwarf_Addr end;
  Dwarf_Addr bias;
  Dwarf_Die die;
};

struct Module {
  Dwfl_Module* handle = nullptr;
  std::vector<Function> functions;  ///< By address. libdw's own search reads every symbol each time.
  std::vector<Unit> units;  ///< By address. libdw's own search needs an index that Clang does not write.
};

}  // namespace

/// Opened at run time, so that the command starts on a machine without it. A wheel has its own.
struct Symbols::Libdw {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define VRAMGUARD_FIND(name) decltype(&::name) name = reinterpret_cast<decltype(name)>(dlsym(library, #name))
  void* library;
  VRAMGUARD_FIND(dwfl_begin);
  VRAMGUARD_FIND(dwfl_end);
  VRAMGUARD_FIND(dwfl_report_elf);
  VRAMGUARD_FIND(dwfl_report_end);
  VRAMGUARD_FIND(dwfl_standard_find_debuginfo);
  VRAMGUARD_FIND(dwfl_module_getsymtab);
  VRAMGUARD_FIND(dwfl_module_getsym_info);
  VRAMGUARD_FIND(dwfl_module_nextcu);
  VRAMGUARD_FIND(dwarf_ranges);
  VRAMGUARD_FIND(dwarf_getsrc_die);
  VRAMGUARD_FIND(dwarf_linesrc);
  VRAMGUARD_FIND(dwarf_lineno);
  Dwfl_Callbacks callbacks{.find_debuginfo = dwfl_standard_find_debuginfo};
  std::vector<std::unique_ptr<Dwfl, void (*)(Dwfl*)>> sessions = {};
  std::map<std::string, Module> modules = {};

  std::vector<Function> functions_of(Dwfl_Module* module) const {
    std::vector<Function> functions;
    for (int index = 0, count = dwfl_module_getsymtab(module); index < count; ++index) {
      GElf_Sym symbol{};
      GElf_Addr begin = 0;
      const char* name = dwfl_module_getsym_info(module, index, &symbol, &begin, nullptr, nullptr, nullptr);
      if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0 &&
          symbol.st_shndx != SHN_UNDEF)
        functions.push_back({begin, begin + symbol.st_size, name});
    }
    // Of two names for one function the global one comes later in the table, and is found.
    std::ranges::stable_sort(functions, {}, &Function::begin);
    return functions;
  }

  std::vector<Unit> units_of(Dwfl_Module* module) const {
    std::vector<Unit> units;
    Dwarf_Addr bias = 0;
    for (Dwarf_Die* die = nullptr; (die = dwfl_module_nextcu(module, die, &bias)) != nullptr;) {
      Dwarf_Addr base = 0;
      Dwarf_Addr begin = 0;
      Dwarf_Addr end = 0;
      for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &begin, &end)) > 0;)
        units.push_back({begin + bias, end + bias, bias, *die});
    }
    std::ranges::sort(units, {}, &Unit::begin);
    return units;
  }

  std::string line_at(const Module& module, Dwarf_Addr address) const {
    const auto after = std::ranges::upper_bound(module.units, address, {}, &Unit::begin);
    if (after == module.units.begin() || address >= std::prev(after)->end) return "";
    Unit unit = *std::prev(after);
    Dwarf_Line* line = dwarf_getsrc_die(&unit.die, address - unit.bias);
    const char* source = line != nullptr ? dwarf_linesrc(line, nullptr, nullptr) : nullptr;
    int number = 0;
    return source != nullptr && dwarf_lineno(line, &number) == 0
               ? std::string(source) + ":" + std::to_string(number)
               : "";
  }

  const Module& module_of(const std::string& path) {
    const auto [entry, is_new] = modules.try_emplace(path);
    Module& module = entry->second;
    std::error_code ignored;
    if (is_new && std::filesystem::is_regular_file(path, ignored)) {
      Dwfl* session = sessions.emplace_back(dwfl_begin(&callbacks), dwfl_end).get();
      module.handle = dwfl_report_elf(session, path.c_str(), path.c_str(), -1, 0, true);
      dwfl_report_end(session, nullptr, nullptr);
      if (module.handle != nullptr)
        module = {module.handle, functions_of(module.handle), units_of(module.handle)};
    }
    return module;
  }

  /// The function and its `source:line`. Either may be empty.
  std::pair<std::string, std::string> look_up(const Frame& frame) {
    const Module& module = module_of(frame.file);
    if (module.handle == nullptr) return {};
    const Dwarf_Addr call = frame.position - 1;  // A return address may lie in the next line or function.
    const auto after = std::ranges::upper_bound(module.functions, call, {}, &Function::begin);
    const bool is_named = after != module.functions.begin() && call < std::prev(after)->end;
    return {is_named ? demangled(std::prev(after)->name) : "", line_at(module, call)};
  }
};

Symbols::Symbols() {
  const auto bundled = locate("libs/libdw.so.1", "libs/libdw.so.1");
  if (void* library = dlopen(bundled ? bundled->c_str() : "libdw.so.1", RTLD_NOW))
    libdw_ = std::make_unique<Libdw>(library);
}

Symbols::~Symbols() = default;

const Symbols::Names& Symbols::names_of(const Frame& frame) {
  const auto key = std::tie(frame.file, frame.function, frame.position);
  if (const auto known = known_.find(key); known != known_.end()) return known->second;
  const auto found = libdw_ != nullptr && !frame.is_python() ? libdw_->look_up(frame)
                                                             : std::pair<std::string, std::string>();
  const auto with_place = [&](const std::string& function) {
    const std::string name =
        function + (function.empty() || found.second.empty() ? "" : " at ") + found.second;
    return name.empty() ? frame.describe() : printable(name) + " (" + frame.describe() + ")";
  };
  return known_.emplace(key, Names{with_place(found.first), with_place(briefly(found.first))}).first->second;
}

}  // namespace vramguard::cli
