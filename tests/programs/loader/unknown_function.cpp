// With spill on, a driver function that the shim has never heard of gets its arguments and returns its result
// unchanged, at the first call, which logs, and at later ones. The argument is the path of the future driver.
#include <array>
#include <cstdint>

#include "tests/programs/loader/check.hpp"

int main(int /*argc*/, char** argv) {
  using Values = std::array<double, 20>;
  using Echo = Values(int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, double,
                      double, double, double, double, double, double, double, double, std::array<double, 2>);
  void* driver = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  void* found = dlsym(driver, "cuEchoArguments");
  CHECK(is_in_shim(found) && found == dlsym(driver, "cuEchoArguments") && dlerror() == nullptr);
  CHECK(dlsym(driver, "cuNoSuchThing") == nullptr && dlerror() != nullptr);
  CHECK(dlsym(RTLD_DEFAULT, "cuEchoArguments") == nullptr);
  const Values expected{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20};
  for (int call = 0; call < 2; ++call)
    CHECK(reinterpret_cast<Echo*>(found)(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18,
                                         {19, 20}) == expected);
}
