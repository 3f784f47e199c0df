#include "shim/warp/python.hpp"

#include <dlfcn.h>

#include "common/format.hpp"
#include "common/process_local.hpp"
#include "common/real_dlsym.hpp"
#include "common/text.hpp"
#include "shim/core/core.hpp"
#include "shim/warp/wrapper.hpp"

// From python_sources.S.
extern "C" const char vramguard_errors_source[];       // NOLINT(*-c-arrays)
extern "C" const char vramguard_binding_source[];      // NOLINT(*-c-arrays)
extern "C" const char vramguard_newton_hook_source[];  // NOLINT(*-c-arrays)
extern "C" const char vramguard_package_sources[];     // NOLINT(*-c-arrays)

namespace vramguard::warp::python {
namespace {

struct Object;

struct MethodDefinition {
  const char* name;
  Object* (*function)(Object* self, Object* const* arguments, ssize_t count);
  int flags;
  const char* doc;
};
constexpr int kFastCall = 0x80;
constexpr int kFileInput = 257;

#define VRAMGUARD_PYTHON_FUNCTIONS(F)                                  \
  F(int, Py_IsInitialized, ())                                         \
  F(void*, PyGILState_GetThisThreadState, ())                          \
  F(int, PyGILState_Ensure, ())                                        \
  F(void, PyGILState_Release, (int))                                   \
  F(void, Py_IncRef, (Object*))                                        \
  F(void, Py_DecRef, (Object*))                                        \
  F(Object*, Py_CompileString, (const char*, const char*, int))        \
  F(Object*, PyEval_EvalCode, (Object*, Object*, Object*))             \
  F(Object*, PyEval_GetBuiltins, ())                                   \
  F(Object*, Py_BuildValue, (const char*, ...))                        \
  F(Object*, PyDict_GetItemString, (Object*, const char*))             \
  F(Object*, PyObject_CallFunction, (Object*, const char*, ...))       \
  F(Object*, PyObject_Call, (Object*, Object*, Object*))               \
  F(const char*, PyBytes_AsString, (Object*))                          \
  F(Object*, PyObject_Type, (Object*))                                 \
  F(int, PyObject_IsTrue, (Object*))                                   \
  F(Object*, PyCFunction_NewEx, (MethodDefinition*, Object*, Object*)) \
  F(void, PyErr_SetObject, (Object*, Object*))                         \
  F(Object*, PyErr_NoMemory, ())                                       \
  F(void, PyErr_Clear, ())

struct Api {
#define VRAMGUARD_MEMBER(result, name, parameters) \
  result(*name) parameters = nullptr;  // NOLINT(*-parentheses)
  VRAMGUARD_PYTHON_FUNCTIONS(VRAMGUARD_MEMBER)
};
constinit Once<Api> known_api;

/// Null unless the process has an interpreter and it has run on this thread.
const Api* calling_python() {
  if (known_api.peek() == nullptr) {
    auto found = std::make_unique<Api>();
    bool complete = true;
#define VRAMGUARD_BIND(result, name, parameters)                                            \
  found->name = reinterpret_cast<decltype(found->name)>(real_dlsym()(RTLD_DEFAULT, #name)); \
  complete = complete && found->name != nullptr;
    VRAMGUARD_PYTHON_FUNCTIONS(VRAMGUARD_BIND)
    dlerror();
    if (!complete) return nullptr;
    known_api.offer(std::move(found));
  }
  const Api* api = known_api.peek();
  return api->Py_IsInitialized() != 0 && api->PyGILState_GetThisThreadState() != nullptr ? api : nullptr;
}

/// The globals of the embedded sources, or null with Python's error set. Needs the GIL.
Object* load_sources(const Api& api, std::initializer_list<const char*> sources) {
  Object* globals =
      api.Py_BuildValue("{s:s,s:O}", "__name__", "vramguard", "__builtins__", api.PyEval_GetBuiltins());
  for (const char* source : sources) {
    Object* code = globals != nullptr ? api.Py_CompileString(source, "<vramguard>", kFileInput) : nullptr;
    Object* result = code != nullptr ? api.PyEval_EvalCode(code, globals, globals) : nullptr;
    api.Py_DecRef(code);
    api.Py_DecRef(result);
    if (result == nullptr) {
      api.Py_DecRef(globals);
      return nullptr;
    }
  }
  return globals;
}

/// Calls `use` with the GIL and the globals of `sources`, which are null if they did not load. Returns false,
/// without calling it, if Python is not calling.
bool in_python(std::initializer_list<const char*> sources,
               FunctionRef<void(const Api&, Object* globals)> use) {
  const Api* api = calling_python();
  if (api == nullptr) return false;
  const int gil = api->PyGILState_Ensure();
  Object* globals = load_sources(*api, sources);
  use(*api, globals);
  api->Py_DecRef(globals);
  api->PyGILState_Release(gil);
  return true;
}

constinit std::atomic<bool> launches_are_checked{false};

/// Calls a function of binding.py that returns bytes or None. Either that or an error gives nothing.
template <class... Arguments>
std::optional<std::string> ask(const Api& api, Object* globals, const char* function, const char* format,
                               Arguments... arguments) {
  Object* answer =
      api.PyObject_CallFunction(api.PyDict_GetItemString(globals, function), format, arguments...);
  const char* text = answer != nullptr ? api.PyBytes_AsString(answer) : nullptr;
  auto result = text != nullptr ? std::optional<std::string>(text) : std::nullopt;
  api.PyErr_Clear();
  api.Py_DecRef(answer);
  return result;
}

void raise_failure(const Api& api, Object* globals, const Failure& failure) {
  Object* error = api.PyObject_CallFunction(
      api.PyDict_GetItemString(globals, "error_for"), "isyKK", static_cast<int>(failure.cause),
      failure.native.c_str(), failure.message.c_str(), static_cast<unsigned long long>(failure.needed_bytes),
      static_cast<unsigned long long>(failure.free_bytes));
  if (error == nullptr) return;  // Python's own error is raised instead.
  Object* type = api.PyObject_Type(error);
  api.PyErr_SetObject(type, error);
  api.Py_DecRef(type);
  api.Py_DecRef(error);
}

/// An allocation hook may not take the GIL, so this is the first moment at which Python's libraries can be
/// asked.
bool has_emptied_caches(const Api& api, Object* globals, const Failure& failure) {
  static constinit std::atomic<bool> has_warned{false};
  const auto owners =
      failure.may_retry ? ask(api, globals, "empty_caches", "i", failure.device) : std::nullopt;
  if (!owners) return false;
  config().log.write(
      has_warned.exchange(true) ? LogLevel::info : LogLevel::warn,
      formatted("cuda:{} was full for Warp, so the idle cache of {} was emptied, and {} is called again",
                failure.device, *owners, failure.native));
  return true;
}

/// `errcheck(result, function, arguments)`. Handing back the arguments tells ctypes to return the result as
/// usual.
[[gnu::hot]] Object* errcheck(Object* globals, Object* const* arguments, ssize_t count) noexcept {
  const Api& api = *known_api.peek();
  if (count != 3) return api.Py_BuildValue("");
  const auto as_usual = [&] {
    api.Py_IncRef(arguments[2]);
    return arguments[2];
  };
  if (!std::exchange(failure_awaits_python, false)) return as_usual();
  try {
    // Any Python that runs from here on may call another native.
    const auto failure = last_failure() != nullptr ? std::optional(*last_failure()) : std::nullopt;
    if (core().accounts.quarantine.any() && ask(api, globals, "check_launches", "O", arguments[1]))
      launches_are_checked.store(true);
    if (!failure || !ask(api, globals, "has_met", "sOO", failure->native.c_str(), arguments[1], arguments[0]))
      return as_usual();
    if (has_emptied_caches(api, globals, *failure))
      return api.PyObject_Call(arguments[1], arguments[2], nullptr);
    raise_failure(api, globals, *failure);
  } catch (const std::bad_alloc&) {
    api.PyErr_NoMemory();
  }
  return nullptr;
}
constinit MethodDefinition errcheck_definition{"vramguard_errcheck", errcheck, kFastCall, nullptr};

/// binding.py gives the bytes that the arguments may take on the stack, a space, and their types.
void read_declarations(const Api& api, WarpLibrary& warp, Object* globals) {
  const auto declaration_of = [&](std::string_view name) {
    return ask(api, globals, "declaration_of", "s", std::string(name).c_str());
  };
  const auto types_in = [](const std::string& declaration) {
    return declaration.substr(declaration.find(' ') + 1);
  };
  for (size_t index = 0; wrapper_at(index) != nullptr; ++index) {
    Wrapper* wrapper = wrapper_at(index);
    const auto declared = &wrapper->warp == &warp ? declaration_of(wrapper->name) : std::nullopt;
    if (declared)
      wrapper->declare(types_in(*declared), parse_count(split(*declared, ' ').front()).value_or(0));
  }
  for (const Function& function : audited_functions(warp.version)) {
    const auto declared = declaration_of(function.name);
    if (declared && !function_declared_as(function.name, types_in(*declared)))
      warp.stop_relying_on(function.name, "has new arguments");
  }
}

bool install_errchecks(const Api& api, const WarpLibrary& warp, Object* globals) {
  Object* check = api.PyCFunction_NewEx(&errcheck_definition, globals, nullptr);
  if (check == nullptr) return false;
  for (size_t index = 0; wrapper_at(index) != nullptr; ++index) {
    Wrapper* wrapper = wrapper_at(index);
    if (&wrapper->warp == &warp && wrapper->can_fail() &&
        ask(api, globals, "install", "sO", wrapper->name.c_str(), check))
      wrapper->raises_in_python = true;
  }
  api.Py_DecRef(check);
  return true;
}

}  // namespace

void prepare_bindings(WarpLibrary& warp) {
  in_python({vramguard_errors_source, vramguard_binding_source}, [&](const Api& api, Object* globals) {
    const bool has_bindings = globals != nullptr && ask(api, globals, "find_bindings", nullptr);
    if (has_bindings) read_declarations(api, warp, globals);
    if (has_bindings && install_errchecks(api, warp, globals)) return;
    api.PyErr_Clear();
    config().log.warn("cannot find Warp's Python bindings, so a native that fails will raise SystemError");
  });
}

bool checks_launches() { return launches_are_checked.load(); }

void wait_for_newton() {
  if (!config().settings.memory_check) return;
  in_python({vramguard_newton_hook_source}, [](const Api& api, Object* globals) {
    Object* hook = globals != nullptr ? api.PyDict_GetItemString(globals, "wait_for_newton") : nullptr;
    Object* done =
        hook != nullptr ? api.PyObject_CallFunction(hook, "y", vramguard_package_sources) : nullptr;
    if (done != nullptr) return api.Py_DecRef(done);
    api.PyErr_Clear();
    config().log.info("cannot watch for Newton's MPM solver, so it is not planned or measured");
  });
}

bool set_error(const Failure& failure) {
  return in_python({vramguard_errors_source, vramguard_binding_source}, [&](const Api& api, Object* globals) {
    if (globals != nullptr) raise_failure(api, globals, failure);
  });
}

}  // namespace vramguard::warp::python
