// The places in a program that allocate.
#pragma once

#include <deque>
#include <mutex>
#include <unordered_map>

#include "record/native_stack.hpp"
#include "record/python_stack.hpp"
#include "record/record_writer.hpp"

namespace vramguard {

/// One stack that allocates one kind of memory on one device. It lives as long as its `Sites`. What
/// each allocation reads comes first, in one cache line.
struct alignas(64) Site {
  uint64_t bytes() const { return figures->live_bytes.get() + figures->lent_bytes.get(); }
  bool has_risen() const { return bytes() > highest_bytes.get(); }

  record::SiteBlock* figures = nullptr;
  record::TrackBlock* track = nullptr;  ///< Null without a timeline, unless it is a graph's.
  const Library* library = nullptr;
  const char* native = nullptr;  ///< The Warp native that it is in, if any.
  bool is_pytorch_cache = false;
  mutable record::Counter highest_bytes = {};  ///< As the watch for growth last saw it.
  std::string line = {};          ///< For a person: the user's own line of Python, where there is one.
  std::string library_line = {};  ///< The innermost line of the library that `line` called, if any.
  std::string holder = {};        ///< The framework, or whoever else `holder_of` names.
};

/// The readers of native and Python stacks. They are made once for the process, at a moment when the program
/// is calling the dynamic loader anyway.
struct StackReaders {
  Unwinder unwinder;
  PythonStack python;
  const Library* hidden = nullptr;  ///< Its frames are left out.
};

/// Owns the process's sites, and finds the one that a call comes from. Safe to use from any thread.
///
/// A site is never moved or removed. Memory is bounded: once the record is full, new stacks share one site
/// for each library and kind.
class Sites {
 public:
  struct Query {
    Caller caller;
    const Library* library;  ///< Null leaves it to the stack.
    const char* native;
    int device;
    Kind kind;
    Place place;
  };

  /// Called with the library of each new site, under no lock, while that library's call is under way.
  using OnNewSite = void (*)(const Library& library);

  Sites(const StackReaders& readers, record::Writer& record, OnNewSite on_new_site);

  const PythonStack& python() const { return readers_.python; }

  /// The site of the call that is under way on this thread.
  const Site& here(const Query& query);

  void for_each(FunctionRef<void(const Site&)> visit) const;

 private:
  struct Entry;

  /// A call as it was last seen, with the address of everything that a match reads, for prefetching.
  struct CachedCall {
    uint64_t rest = 0;  // Its key, but for the native stack.
    const NativeStack* stack = nullptr;
    const void* words = nullptr;
    Entry* entry = nullptr;
    const Site* site = nullptr;
    const record::SiteBlock* figures = nullptr;

    bool matches(uint64_t other_rest, Caller caller) const {
      return rest == other_rest && stack != nullptr && stack->is_current(caller);
    }
    void prefetch() const;
  };

  /// A simulation step visits a thousand sites in the same order each time, and has pushed them all out of
  /// the CPU's cache by the next step. Remembering which call came next saves the search, and lets it be
  /// prefetched.
  struct Entry {
    const Site* site;
    CachedCall next = {};
  };

  const Site& advance_to(const CachedCall& call);
  /// The caller's stack if it is cached, or else null; and the key under which it is, or would be, stored.
  std::pair<const NativeStack*, uint64_t> find_cached_stack(Caller caller) const;
  NativeStack unwind(Caller caller);
  const Site* find(uint64_t key) const;
  const Site& add(uint64_t key, const Query& query, const Library& library, std::span<const Frame> stack);

  const StackReaders& readers_;
  record::Writer& record_;
  const OnNewSite on_new_site_;
  const bool may_unwind_;
  std::mutex unwinding_;  // libunwind sets itself up at its first use, and threads race in that.

  mutable std::mutex mutex_;  // Guards the rest. Neither the loader nor the unwinder is called under it.
  // A tree, kept flat. The first stack seen at a caller is under that caller's key. Each later one is under a
  // key made from how it differs from those before it, so a search reads few, however many there are.
  std::unordered_map<uint64_t, NativeStack> seen_;
  size_t frames_seen_ = 0;
  std::unordered_map<uint64_t, Entry> by_key_;
  CachedCall latest_;
  std::deque<Site> sites_;
  std::deque<record::SiteBlock> unrecorded_;
};

}  // namespace vramguard
