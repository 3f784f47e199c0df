// Prints the audit's table, a function to a line: version, name, and signature.
#include <iostream>

#include "common/audited_warps.hpp"
#include "shim/warp/audit.hpp"

int main() {
  using namespace vramguard::warp;
  for (const std::string_view version : vramguard::kAuditedWarps) {
    for (const Function& function : audited_functions(version)) {
      std::cout << version << ' ' << function.name << ' ' << function.signature << '\n';
    }
  }
}
