// CuPy's modules, and whatever nvcc links by default, hold a copy of the CUDA runtime that
// LD_PRELOAD cannot reach. Its functions are overwritten with jumps, in memory only.
#pragma once

#include <link.h>

namespace sim {

// Does nothing for an object that has no such copy, or no symbol table.
void redirect_static_runtime(const link_map& object);

}  // namespace sim
