// IOWarp's Context Transfer Engine. Its package has no headers, so its Python binding is the way in:
// cte_plugin.py runs as a process of its own, and its first lines give the protocol.
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cstring>
#include <mutex>

#include "common/descriptor.hpp"
#include "common/text.hpp"
#include "vmm/engine/status.hpp"
#include "vmm/stores/medium.hpp"

extern "C" const char vramguard_cte_plugin_source[];  // NOLINT(*-c-arrays)

namespace vramguard::vmm {
namespace {

enum class Verb : uint8_t { hello, write, read, write_index, read_index };

class Cte final : public Medium {
 public:
  Cte(std::string python, std::string tag) : python_(std::move(python)), tag_(std::move(tag)) {}
  ~Cte() override {
    if (plugin_ == 0) return;
    shutdown(socket_->get(), SHUT_RDWR);
    TEMP_FAILURE_RETRY(waitpid(plugin_, nullptr, 0));
  }

  std::string name() const override { return "the store under the CTE tag '" + printable(tag_) + "'"; }

  Status open(size_t slot_bytes, std::optional<std::string>& index) override {
    slot_bytes_ = slot_bytes;
    std::string answer;
    VRAMGUARD_TRY(start());
    if (const Status status = ask(Verb::hello, 0, {}, answer); status.failed())
      return {status.code == CUDA_ERROR_ALREADY_ACQUIRED ? status.code : CUDA_ERROR_NOT_SUPPORTED,
              status.message};
    VRAMGUARD_TRY(ask(Verb::read_index, 0, {}, answer));
    if (!answer.empty()) index = std::move(answer);
    return {};
  }

  Status write(uint64_t slot, const void* data) override {
    std::string answer;
    return ask(Verb::write, slot, {static_cast<const char*>(data), slot_bytes_}, answer);
  }

  Status read(uint64_t slot, void* data) override {
    std::string answer;
    VRAMGUARD_TRY(ask(Verb::read, slot, {}, answer));
    if (answer.size() != slot_bytes_)
      return {CUDA_ERROR_ILLEGAL_STATE, name() + " is damaged: a blob is missing or cut short"};
    std::memcpy(data, answer.data(), slot_bytes_);
    return {};
  }

  Status commit(const std::string& index) override {
    std::string answer;
    return ask(Verb::write_index, 0, index, answer);
  }

 private:
  Status start() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      return {CUDA_ERROR_OPERATING_SYSTEM,
              std::string("cannot start the CTE plug-in: ") + std::strerror(errno)};
    }
    socket_ = std::make_unique<Descriptor>(ends[0]);
    const Descriptor theirs(ends[1]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);  // The engine talks a lot.
    // Or a file in the program's folder could stand in for a module.
    const std::string source =
        std::string("import sys; sys.path[:] = filter(None, sys.path)\n") + vramguard_cte_plugin_source;
    const std::array<const char*, 5> words{python_.c_str(), "-c", source.c_str(), tag_.c_str(), nullptr};
    const int cause =
        posix_spawnp(&plugin_, words[0], &actions, nullptr, const_cast<char* const*>(words.data()), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (cause == 0) return {};
    plugin_ = 0;
    return {CUDA_ERROR_NOT_SUPPORTED, "use_cte needs a Python with iowarp-core, and cte_python '" +
                                          printable(python_) + "' does not run: " + std::strerror(cause)};
  }

  bool send_all(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count =
          TEMP_FAILURE_RETRY(send(socket_->get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
      if (count <= 0) return false;
      bytes.remove_prefix(static_cast<size_t>(count));
    }
    return true;
  }

  bool receive_all(void* data, size_t bytes) const {
    for (size_t done = 0; done < bytes;) {
      // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): other requests must wait for this one
      const ssize_t count = recv(socket_->get(), static_cast<char*>(data) + done, bytes - done, 0);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return false;
      done += static_cast<size_t>(count);
    }
    return true;
  }

  /// The plug-in answers one request at a time.
  Status ask(Verb verb, uint64_t slot, std::string_view bytes, std::string& answer) {
    const std::scoped_lock turn(asking_);
    const std::array<uint64_t, 3> request{static_cast<uint64_t>(verb), slot, bytes.size()};
    std::array<uint64_t, 2> reply{};
    bool is_alive = send_all({reinterpret_cast<const char*>(request.data()), sizeof request}) &&
                    send_all(bytes) && receive_all(reply.data(), sizeof reply);
    answer.resize(is_alive ? reply[1] : 0);
    is_alive = is_alive && receive_all(answer.data(), answer.size());
    if (is_alive && reply[0] == 0) return {};
    return {reply[0] == 2 ? CUDA_ERROR_ALREADY_ACQUIRED : CUDA_ERROR_OPERATING_SYSTEM,
            name() + ": " + (is_alive ? answer : "its plug-in has ended")};
  }

  const std::string python_;
  const std::string tag_;
  size_t slot_bytes_ = 0;
  std::unique_ptr<Descriptor> socket_;
  pid_t plugin_ = 0;
  std::mutex asking_;
};

}  // namespace

std::unique_ptr<Medium> cte_medium(const std::string& python, const std::string& tag) {
  return std::make_unique<Cte>(python, tag);
}

}  // namespace vramguard::vmm
