// The functions that the driver gives to every kernel: vprintf, __assertfail, malloc and free.
#pragma once

#include "simulator/ptx/program.h"

namespace sim::ptx {

// The handler of a call instruction. Throws Error for any other name, or the wrong arguments.
Handler system_call(std::string_view name, const Call& call);

}  // namespace sim::ptx
