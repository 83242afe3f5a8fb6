// Redirects the CUDA runtime inside cuda.bindings, which CuPy calls from its release 14.3 on.
#pragma once

#include <link.h>

namespace sim {

// That copy has no symbol table. But other modules reach it only through a table of function
// pointers that Cython exports, so those are replaced. Does nothing for any other object.
void redirect_bindings(const link_map& object);

}  // namespace sim
