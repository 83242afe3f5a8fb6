// Brings together the lanes of a shuffle, a vote or another collective of one warp.
#pragma once

#include "simulator/ptx/run/warp.h"

namespace sim::ptx {

// The handler of every collective. It calls the instruction's `together` once all the lanes that
// the last operand names have come or exited.
void meet(Warp& warp, const Instruction& instruction, Mask lanes);

// Executes the collectives whose lanes are all waiting.
void hold_meetings(Warp& warp);

}  // namespace sim::ptx
