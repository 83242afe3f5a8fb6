#include "simulator/ptx/opcodes/table.h"

#include <unordered_map>

namespace sim::ptx {
namespace {

using Index = std::unordered_multimap<std::string_view, const Opcode*>;

Index* make_index() {
  auto* index = new Index;
  for (Opcodes family :
       {kIntegerOpcodes, kBitOpcodes, kFloatOpcodes, kHalfOpcodes, kCompareOpcodes, kConvertOpcodes,
        kMoveOpcodes, kMemoryOpcodes, kAtomicOpcodes, kAsyncOpcodes, kBulkOpcodes, kControlOpcodes,
        kCallOpcodes, kCollectiveOpcodes, kMatrixOpcodes}) {
    for (const Opcode& opcode : family) index->emplace(opcode.name, &opcode);
  }
  return index;
}

}  // namespace

void decode_opcode(Decoder& decoder) {
  static const Index& index = *make_index();  // never freed: kernels may run as the process exits
  const Statement& statement = decoder.statement;
  if (statement.words.empty()) throw Error(statement.error);
  auto [row, end] = index.equal_range(decoder.opcode());
  if (row == end) throw Error("the instruction " + quoted(decoder.opcode()) + " is not simulated");
  if (!statement.error.empty()) throw Error(statement.error);

  const Type* type = decoder.peek_type();
  for (; row != end; ++row) {
    const Opcode& opcode = *row->second;
    if (opcode.types.empty()) return opcode.decode(decoder);
    if (type && position_in(opcode.types, type->name) >= 0) {
      decoder.out.type = &decoder.take_type(type->name);
      return opcode.decode(decoder);
    }
  }
  decoder.refuse("these types");
}

}  // namespace sim::ptx
