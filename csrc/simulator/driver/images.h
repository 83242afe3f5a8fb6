// Finds the PTX in what the compilers make.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace sim {

// The translation units of PTX text, of a fatbin, or of a cubin that was built with -lineinfo.
// There are none in an image that holds only machine code.
std::vector<std::string> ptx_of(const void* image);

// The architecture, such as 86, of the machine code that the device would take from a registered
// fatbin.
std::optional<int> machine_code_of(const void* registered);

}  // namespace sim
