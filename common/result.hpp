#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>

namespace vramguard {

/// Why something could not be done, in words fit to show a user.
struct Error {
  std::string message;
};

/// A value, or the error that stands in its place.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  bool failed() const { return state_.index() != 0; }
  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  const T* operator->() const { return &std::get<0>(state_); }
  const Error& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, Error> state_;
};

/// The outcome of an action that has no value: `return {};` is success. Ask `failed()`, since a conversion to
/// bool could be read either way.
template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)) {}

  bool failed() const { return error_.has_value(); }
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it throws
  const Error& error() const { return error_.value(); }

 private:
  std::optional<Error> error_;
};

/// For work that may be left undone if the host runs out of memory.
template <class Work>
void ignore_exceptions(Work work) {
  try {
    work();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace vramguard
