// What kernels call in CUDA's device runtime. That library has only machine code, so this stands
// in.
#pragma once

#include <string>
#include <vector>

namespace sim::ptx {

// Adds a unit with those functions, if one of the units names them.
std::vector<std::string> with_device_runtime(std::vector<std::string> units);

}  // namespace sim::ptx
