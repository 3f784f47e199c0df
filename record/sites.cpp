#include "record/sites.hpp"

#include <sys/prctl.h>

#include "common/hash.hpp"
#include "common/site_name.hpp"
#include "record/naming.hpp"

namespace vramguard {
namespace {

// A cached frame takes 24 bytes, and each stack has the overhead of six frames.
constexpr size_t kMostFramesRemembered = size_t{1} << 20;
constexpr size_t kFramesForAStack = 6;
constexpr size_t kCacheLine = 64;

/// If this is not zero at a fork, the child inherits locks of the loader and the unwinder that nobody will
/// release, and must not unwind.
constinit std::atomic<int> threads_unwinding{0};

uint64_t key_of(const Sites::Query& query, const Library* library) {
  const uint64_t what = static_cast<uint64_t>(query.device) << 16 | static_cast<uint64_t>(query.kind) << 8 |
                        static_cast<uint64_t>(query.place);
  return mix(mix(what << 40, reinterpret_cast<uintptr_t>(library)),
             reinterpret_cast<uintptr_t>(query.native));
}

/// PyTorch names the threads of its backward pass.
ThreadRole role_of_this_thread(const PythonStack& python, std::span<const Frame> stack) {
  std::array<char, 16> name{};
  prctl(PR_GET_NAME, name.data());
  if (std::string_view(name.data()).starts_with("pt_autograd")) return ThreadRole::backward_pass;
  const bool runs_no_python = python.interpreter() != nullptr && !stack.empty() && !stack.back().is_python();
  return runs_no_python ? ThreadRole::beside_python : ThreadRole::unknown;
}

std::string line_of(const std::string& holder, std::span<const Frame> stack, const record::SiteBlock& block) {
  if (const Frame* own = users_frame(stack)) return own->describe();
  if (stack.empty()) return "other places in " + holder;
  const std::string thread = describe_thread(holder, block.thread);
  return thread.empty() ? "site " + site_name(block.id) + " in " + holder : thread;
}

}  // namespace

Sites::Sites(const StackReaders& readers, record::Writer& record, OnNewSite on_new_site)
    : readers_(readers),
      record_(record),
      on_new_site_(on_new_site),
      may_unwind_(threads_unwinding.load() == 0) {}

std::pair<const NativeStack*, uint64_t> Sites::find_cached_stack(Caller caller) const {
  uint64_t key = mix(mix(0, caller.stack_pointer), caller.address);
  for (auto found = seen_.find(key); found != seen_.end(); found = seen_.find(key)) {
    if (found->second.is_current(caller)) return {&found->second, key};
    key = mix(key + 1, found->second.first_difference(caller));
  }
  return {nullptr, key};
}

NativeStack Sites::unwind(Caller caller) {
  struct Busy {
    Busy() { ++threads_unwinding; }
    ~Busy() { --threads_unwinding; }
  };
  const Busy busy;
  const std::scoped_lock one_at_a_time(unwinding_);
  NativeStack stack = may_unwind_ && caller.stack_pointer != 0
                          ? NativeStack(caller, readers_.unwinder, readers_.python.interpreter())
                          : NativeStack(caller);
  const std::scoped_lock lock(mutex_);
  if (frames_seen_ >= kMostFramesRemembered) {
    seen_.clear();
    frames_seen_ = 0;
    latest_ = {};
    for (auto& entry : by_key_) entry.second.next = {};
  }
  seen_.emplace(find_cached_stack(caller).second, stack);
  frames_seen_ += kFramesForAStack + stack.depth();
  return stack;
}

const Site* Sites::find(uint64_t key) const {
  const auto found = by_key_.find(key);
  return found != by_key_.end() ? found->second.site : nullptr;
}

void Sites::CachedCall::prefetch() const {
  const auto fetch = [](const void* start, size_t bytes) {
    for (size_t offset = 0; offset < bytes; offset += kCacheLine)
      __builtin_prefetch(static_cast<const char*>(start) + offset);
    __builtin_prefetch(static_cast<const char*>(start) + bytes - 1);
  };
  if (stack == nullptr) return;
  fetch(stack, sizeof *stack);
  if (words != nullptr) fetch(words, 3 * kCacheLine);
  fetch(entry, sizeof *entry);
  fetch(site, 1);
  fetch(figures, sizeof *figures);
}

const Site& Sites::advance_to(const CachedCall& call) {
  latest_ = call;
  latest_.entry->next.prefetch();
  return *latest_.site;
}

[[gnu::hot]] const Site& Sites::here(const Query& query) {
  const uint64_t rest = mix(key_of(query, query.library), readers_.python.fingerprint());
  std::optional<NativeStack> stack;
  {
    const std::scoped_lock lock(mutex_);
    if (latest_.matches(rest, query.caller)) return *latest_.site;
    CachedCall* expected = latest_.entry != nullptr ? &latest_.entry->next : &latest_;
    if (expected->matches(rest, query.caller)) return advance_to(*expected);
    if (const NativeStack* known = find_cached_stack(query.caller).first) {
      if (const auto found = by_key_.find(mix(rest, known->fingerprint())); found != by_key_.end()) {
        Entry& entry = found->second;
        *expected = {rest, known, known->words(), &entry, entry.site, entry.site->figures};
        return advance_to(*expected);
      }
      stack = *known;
    }
  }
  if (!stack) stack = unwind(query.caller);
  const uint64_t key = mix(rest, stack->fingerprint());
  if (const std::scoped_lock lock(mutex_); const Site* site = find(key)) return *site;

  const Library& library = query.library != nullptr ? *query.library : stack->owner();
  if (!record_.has_room_for_stacks()) {
    record_.header().stackless.count();
    return add(key_of(query, &library), query, library, {});
  }
  on_new_site_(library);
  std::vector<Frame> frames = stack->frames(readers_.hidden);
  readers_.python.append_to(frames);
  return add(key, query, library, frames);
}

const Site& Sites::add(uint64_t key, const Query& query, const Library& library,
                       std::span<const Frame> stack) {
  const std::scoped_lock lock(mutex_);
  if (const Site* site = find(key)) return *site;
  const char* native = query.native != nullptr ? query.native : "";
  const Frame stand_in{library.name, native};
  const uint64_t id = site_id(stack.empty() ? std::span(&stand_in, 1) : stack);
  const record::SiteBlock block{.id = id,
                                .device = query.device,
                                .kind = query.kind,
                                .place = query.place,
                                .thread = role_of_this_thread(readers_.python, stack)};
  const std::string holder = holder_of(library.name, stack);
  auto [figures, track] = record_.add_site(block, library.name, native, holder, stack);
  if (figures == nullptr) figures = &unrecorded_.emplace_back(block);
  sites_.push_back({figures,
                    track,
                    &library,
                    query.native,
                    is_pytorch_cache(library.name, figures->kind),
                    {},
                    line_of(holder, stack, block),
                    library_line(stack),
                    holder});
  by_key_.emplace(key, Entry{&sites_.back()});
  return sites_.back();
}

void Sites::for_each(FunctionRef<void(const Site&)> visit) const {
  const std::scoped_lock lock(mutex_);
  for (const Site& site : sites_) visit(site);
}

}  // namespace vramguard
