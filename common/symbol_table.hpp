// For tables of another library's functions, which are found at run time.
#pragma once

/// Used inside another macro, it gives a name as text after the library's header has turned it into its
/// symbol.
#define VRAMGUARD_QUOTE(symbol) #symbol

namespace vramguard {

/// Points `member` at `symbol`, or if that is null, at a stub that returns `Missing`.
template <auto Missing, class... Args>
void bind_function(decltype(Missing) (*&member)(Args...), void* symbol) {
  member = [](Args...) { return Missing; };
  if (symbol != nullptr) member = reinterpret_cast<decltype(Missing) (*)(Args...)>(symbol);
}

}  // namespace vramguard
