// Stands in front of `_exit`, as a sanitizer's runtime or a profiler does, and adds one to the status.
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] void _exit(int status) {
  for (;;) syscall(SYS_exit_group, status + 1);
}
