// Stands in front of NVRTC and nvJitLink, to add -lineinfo. With it a cubin keeps its PTX.
#pragma once

#include <link.h>

namespace sim {

// Preloading misses a caller that asks NVRTC's own handle for the function, as torch does. So the
// library's entry for it is changed, in memory only. Does nothing for any other object.
void redirect_compiler(const link_map& object);

}  // namespace sim
