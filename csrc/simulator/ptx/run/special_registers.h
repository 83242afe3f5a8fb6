// Registers such as %tid.x, which keep their value for as long as a thread lives.
#pragma once

#include "simulator/ptx/program.h"

namespace sim::ptx {

// 0 if there is none of that name.
uint32_t find_special_row(std::string_view name);
void fill_special_row(Warp& warp, uint32_t row);

}  // namespace sim::ptx
