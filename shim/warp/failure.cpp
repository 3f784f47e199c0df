#include "shim/warp/failure.hpp"

#include <pthread.h>

#include <memory>

namespace vramguard::warp {
namespace {

// Not a thread_local object: natives also run from other thread-exit destructors, after it would be gone.
[[gnu::tls_model("initial-exec")]] constinit thread_local Failure* latest = nullptr;
constinit pthread_once_t key_once = PTHREAD_ONCE_INIT;
constinit pthread_key_t cleanup_key{};
constinit bool has_key = false;

}  // namespace

const Failure* last_failure() noexcept { return latest; }

[[gnu::hot]] void clear_failure() noexcept {
  delete latest;
  latest = nullptr;
  failure_awaits_python = false;
}

void set_failure(Failure failure) {
  pthread_once(&key_once,
               [] { has_key = pthread_key_create(&cleanup_key, [](void*) { clear_failure(); }) == 0; });
  clear_failure();
  latest = std::make_unique<Failure>(std::move(failure)).release();
  if (has_key) pthread_setspecific(cleanup_key, latest);
}

}  // namespace vramguard::warp
