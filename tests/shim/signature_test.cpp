#include "shim/warp/signature.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "common/audited_warps.hpp"
#include "common/text.hpp"
#include "shim/warp/audit.hpp"

namespace vramguard::warp {
namespace {

TEST(Signature, IgnoresTheBitsAboveAnArgument) {
  CallFrame frame{};
  frame.integers = {0xdeadbeef'ffffffff, 0xdeadbeef'ffffffff, 0xdeadbeef'00000100};
  const Signature signature("i:count d u:leaves b:copy");
  EXPECT_EQ(signature.read(frame, Arg::count), -1);
  EXPECT_EQ(signature.read(frame, Arg::leaves), 0xffffffff);
  EXPECT_EQ(signature.read(frame, Arg::copy), 0);
  EXPECT_FALSE(signature.has(Arg::size));
}

TEST(Signature, EveryLabelInTheAuditIsKnown) {
  for (const std::string_view version : kAuditedWarps) {
    for (const Function& function : audited_functions(version)) {
      for (const std::string_view word : split(function.signature, ' ')) {
        EXPECT_TRUE(word.size() == 1 || std::ranges::count(kArgNames, word.substr(2)) == 1) << function.name;
      }
    }
  }
}

}  // namespace
}  // namespace vramguard::warp
