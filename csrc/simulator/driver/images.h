// Finds the PTX in what the compilers make.
#pragma once

#include <string>
#include <vector>

namespace sim {

// The translation units of PTX text, of a fatbin, or of a cubin that was built with -lineinfo.
// There are none in an image that holds only machine code.
std::vector<std::string> ptx_of(const void* image);

}  // namespace sim
