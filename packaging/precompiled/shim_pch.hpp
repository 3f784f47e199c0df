#include "packaging/precompiled/standard_pch.hpp"
#include "shim/core/core.hpp"
