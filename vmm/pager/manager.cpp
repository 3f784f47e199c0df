// The public class: it checks its arguments, keeps the pager alive for each call, and leaves the messages.
#include <dlfcn.h>

#include <unistd.h>
#include <cstdio>

#include "common/format.hpp"
#include "vmm/pager/config.hpp"
#include "vmm/pager/pager.hpp"

namespace vramguard::vmm {
namespace {

using Manner = Pager::Manner;

// Not a string: a manager may be destroyed, and fail, after the thread's own objects are gone.
constinit thread_local std::array<char, 1024> last_error{};

CUresult report(const char* method, const Status& status) {
  if (status.failed())
    std::snprintf(last_error.data(), last_error.size(), "%s: %s", method, status.message.c_str());
  return status.code;
}

/// Through the plain dlsym, so that a preloaded shim accounts for the pager like anything else.
const Driver* load_driver() {
  static void* const library = dlopen("libcuda.so.1", RTLD_LAZY);
  static const Driver driver(
      [](const char* name) { return library != nullptr ? dlsym(library, name) : nullptr; });
  return library != nullptr ? &driver : nullptr;
}

Status check_page(const Pager& pager, size_t page) {
  if (page < pager.range().pages) return {};
  return {CUDA_ERROR_INVALID_VALUE,
          formatted("page {} is out of bounds: there are {}", page, pager.range().pages)};
}

}  // namespace

struct GpuVirtualMemoryManager::State {
  /// `body` returns a `Status`.
  template <class Body>
  CUresult use(const char* method, Body body) {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return !is_changing; });
    if (pager == nullptr)
      return report(method, {CUDA_ERROR_NOT_INITIALIZED, "called before init or after destroy"});
    ++users;
    lock.unlock();
    const Status status = std::invoke(body, *pager);
    lock.lock();
    if (--users == 0) changed.notify_all();
    return report(method, status);
  }

  /// `body` has the pager to itself.
  CUresult change(const char* method, FunctionRef<Status()> body) {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return !is_changing; });
    is_changing = true;
    changed.wait(lock, [&] { return users == 0; });
    lock.unlock();
    const Status status = body();
    lock.lock();
    is_changing = false;
    changed.notify_all();
    return report(method, status);
  }

  /// `body` is a method of the pager, or a function like one. It gets the span, and then `rest`.
  template <class Body, class... Rest>
  CUresult on_page(const char* method, size_t page, Body body, Rest... rest) {
    return use(method, [&](Pager& own) {
      VRAMGUARD_TRY(check_page(own, page));
      return std::invoke(body, own, Span{page, page + 1}, rest...);
    });
  }

  /// On every page that has one of the bytes.
  template <class Body, class... Rest>
  CUresult on_bytes(const char* method, size_t offset, size_t bytes, Body body, Rest... rest) {
    return use(method, [&](Pager& own) {
      const size_t page_size = own.range().page_size;
      const size_t size = own.range().pages * page_size;
      if (offset > size || bytes > size - offset) {
        return Status{
            CUDA_ERROR_INVALID_VALUE,
            formatted("{} bytes at offset {} are out of bounds: there are {}", bytes, offset, size)};
      }
      const Span span{offset / page_size, (offset + bytes - 1) / page_size + 1};
      return bytes == 0 ? Status{} : std::invoke(body, own, span, rest...);
    });
  }

  template <class Read>
  auto read(const char* method, Read value_of, size_t page = 0) {
    std::invoke_result_t<Read, Pager&> value{};
    on_page(method, page, [&](Pager& own, Span /*span*/) {
      value = std::invoke(value_of, own);
      return Status{};
    });
    return value;
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::unique_ptr<Pager> pager;
  size_t users = 0;
  bool is_changing = false;
};

using Manager = GpuVirtualMemoryManager;

Manager::GpuVirtualMemoryManager() : state_(std::make_unique<State>()) {}

Manager::~GpuVirtualMemoryManager() {
  if (state_->pager == nullptr || !state_->pager->has_store()) return;
  // There is nobody left to return it to.
  if (const Status status = state_->pager->flush(); status.failed()) {
    const Settings settings = load_settings(environ).settings;
    Log(settings.log_level, settings.log_file)
        .write(LogLevel::error, "the pager's last flush failed: " + status.message);
  }
}

CUresult Manager::init(const GpuVmmConfig& config) {
  return state_->change("init", [&] {
    if (state_->pager != nullptr) return Status{CUDA_ERROR_ILLEGAL_STATE, "called twice without destroy"};
    GpuVmmConfig whole;
    VRAMGUARD_TRY(complete(config, whole));
    const Driver* driver = load_driver();
    if (driver == nullptr) return Status{CUDA_ERROR_NO_DEVICE, "cannot load the CUDA driver, libcuda.so.1"};
    auto pager = std::make_unique<Pager>(*driver, std::move(whole));
    VRAMGUARD_TRY(pager->open());
    state_->pager = std::move(pager);
    return Status{};
  });
}

CUresult Manager::destroy(bool flush_first) {
  return state_->change("destroy", [&] {
    if (state_->pager == nullptr)
      return Status{CUDA_ERROR_NOT_INITIALIZED, "called before init or after destroy"};
    if (flush_first && state_->pager->has_store()) VRAMGUARD_TRY(state_->pager->flush());
    state_->pager.reset();
    return Status{};
  });
}

CUresult Manager::touchPage(size_t page) {
  return state_->on_page("touchPage", page, &Pager::touch, Manner::wait);
}

CUresult Manager::touchPageAsync(size_t page) {
  return state_->on_page("touchPageAsync", page, &Pager::touch, Manner::queue);
}

CUresult Manager::touchRange(size_t offset, size_t bytes) {
  return state_->on_bytes("touchRange", offset, bytes, &Pager::touch, Manner::wait);
}

CUresult Manager::evictPage(size_t page) {
  return state_->on_page("evictPage", page, &Pager::evict, Manner::wait);
}

CUresult Manager::evictPageAsync(size_t page) {
  return state_->on_page("evictPageAsync", page, &Pager::evict, Manner::queue);
}

CUresult Manager::evictRange(size_t offset, size_t bytes) {
  return state_->on_bytes("evictRange", offset, bytes, &Pager::evict, Manner::wait);
}

CUresult Manager::pinRange(size_t offset, size_t bytes) {
  return state_->on_bytes("pinRange", offset, bytes, &Pager::pin);
}

CUresult Manager::unpinRange(size_t offset, size_t bytes) {
  return state_->on_bytes("unpinRange", offset, bytes, &Pager::unpin);
}

CUresult Manager::discardRange(size_t offset, size_t bytes) {
  return state_->on_bytes("discardRange", offset, bytes, [&](Pager& pager, Span span) {
    if (offset % pager.range().page_size == 0 && bytes % pager.range().page_size == 0)
      return pager.discard(span);
    return Status{CUDA_ERROR_INVALID_VALUE,
                  formatted("{} bytes at offset {} are not whole pages", bytes, offset)};
  });
}

CUresult Manager::flush() { return state_->use("flush", &Pager::flush); }

CUresult Manager::reserveHost(size_t bytes) {
  return state_->use("reserveHost", [&](Pager& pager) { return pager.reserve_host(bytes); });
}

CUresult Manager::trimHost() { return state_->use("trimHost", &Pager::trim_host); }

CUresult Manager::syncTransfer() { return state_->use("syncTransfer", &Pager::sync_transfer); }

CUresult Manager::syncCompute() { return state_->use("syncCompute", &Pager::sync_compute); }

CUdeviceptr Manager::getBasePtr() const {
  return state_->read("getBasePtr", [](Pager& pager) { return pager.range().base; });
}

CUdeviceptr Manager::getPagePtr(size_t page) const {
  return state_->read("getPagePtr", [&](Pager& pager) { return pager.range().address_of(page); }, page);
}

size_t Manager::getPageSize() const {
  return state_->read("getPageSize", [](Pager& pager) { return pager.range().page_size; });
}

size_t Manager::getTotalPages() const {
  return state_->read("getTotalPages", [](Pager& pager) { return pager.range().pages; });
}

size_t Manager::getMappedPageCount() const {
  return state_->read("getMappedPageCount", [](Pager& pager) { return pager.count_in({Tier::device}); });
}

size_t Manager::getEvictedPageCount() const {
  return state_->read("getEvictedPageCount",
                      [](Pager& pager) { return pager.count_in({Tier::host, Tier::store}); });
}

bool Manager::isMapped(size_t page) const {
  return state_->read("isMapped", [&](Pager& pager) { return pager.tier_of(page); }, page) == Tier::device;
}

bool Manager::isEvictedToHost(size_t page) const {
  const Tier tier = state_->read("isEvictedToHost", [&](Pager& pager) { return pager.tier_of(page); }, page);
  return tier == Tier::host || tier == Tier::store;
}

GpuVmmCounters Manager::getCounters() const { return state_->read("getCounters", &Pager::counters); }

CUstream Manager::getTransferStream() const {
  return state_->read("getTransferStream", [](Pager& pager) { return pager.range().transfer; });
}

CUstream Manager::getComputeStream() const {
  return state_->read("getComputeStream", [](Pager& pager) { return pager.range().compute; });
}

std::string Manager::getLastError() { return last_error.data(); }

}  // namespace vramguard::vmm
