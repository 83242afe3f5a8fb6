// Changes what the dynamic loader answers for a loaded object's symbol, in memory only.
#pragma once

#include <link.h>

namespace sim {

// From now on the name means `front`. Returns what it meant before, or null if nothing has changed.
void* replace_symbol(const link_map& object, const char* name, const void* front);

}  // namespace sim
