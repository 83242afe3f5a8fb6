// Finds the code for an opcode. Each file in this folder has the rows of one family.
#pragma once

#include <span>

#include "simulator/ptx/decode/decoder.h"

namespace sim::ptx {

struct Opcode {
  std::string_view name;
  // The choices for its first type, which is taken before `decode` is called. A name may have
  // several rows with different types. If this is empty, `decode` takes any types itself.
  std::string_view types;
  void (*decode)(Decoder&);
};

using Opcodes = std::span<const Opcode>;

extern const Opcodes kIntegerOpcodes, kBitOpcodes, kFloatOpcodes, kHalfOpcodes, kCompareOpcodes,
    kConvertOpcodes, kMoveOpcodes, kMemoryOpcodes, kAtomicOpcodes, kAsyncOpcodes, kBulkOpcodes,
    kControlOpcodes, kCallOpcodes, kCollectiveOpcodes, kMatrixOpcodes;

// Throws Error if the statement is malformed or not simulated.
void decode_opcode(Decoder& decoder);

}  // namespace sim::ptx
