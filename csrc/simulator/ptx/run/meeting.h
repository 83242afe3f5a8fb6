// Brings together the lanes of a shuffle, a vote or another collective of one warp.
#pragma once

#include "simulator/ptx/run/warp.h"

namespace sim::ptx {

// The instruction then calls `together` once all the lanes that its last operand names have come or
// exited.
void make_collective(Instruction& instruction, Handler together);

// Executes the collectives whose lanes are all waiting.
void hold_meetings(Warp& warp);

}  // namespace sim::ptx
