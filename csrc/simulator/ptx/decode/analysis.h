// Passes over one decoded function, whose rows are still numbered by their first use.
#pragma once

#include <span>

#include "simulator/ptx/program.h"
#include "simulator/ptx/text/body.h"

namespace sim::ptx {

// Marks the instructions that observe memory in order to decide what to do. Only these can be part
// of a wait: a loop that merely sums a volatile value rereads it too, but ends by itself.
void find_polls(std::span<Instruction> code, uint32_t rows, uint32_t predicates);

// Moves the rows to `first` and above, and returns their end. Compilers use a new register for
// nearly every value. Letting short-lived ones share rows keeps a warp in the processor's cache.
uint32_t pack_rows(std::span<Instruction> code, const Body& body, uint32_t rows, uint32_t first);

}  // namespace sim::ptx
