// Tensor cores: matrices that are spread over the registers of a whole warp.
#include "simulator/ptx/decode/names.h"
#include "simulator/ptx/opcodes/memory.h"
#include "simulator/ptx/run/meeting.h"

namespace sim::ptx {
namespace {

struct Shape {
  uint32_t m, n, k;
};

constexpr std::string_view kShapeNames =
    "m16n8k4 m16n8k8 m16n8k16 m16n8k32 m16n8k64 m8n8k4 m8n8k16 m8n8k32 m16n16k16 m32n8k16 m8n32k16 "
    "m16n16k8";
constexpr Shape kShapes[] = {{16, 8, 4},   {16, 8, 8},  {16, 8, 16}, {16, 8, 32},
                             {16, 8, 64},  {8, 8, 4},   {8, 8, 16},  {8, 8, 32},
                             {16, 16, 16}, {32, 8, 16}, {8, 32, 16}, {16, 16, 8}};
constexpr uint32_t kMostElements = 1024;

enum Matrix : uint32_t { kA, kB, kC };

// Where the elements of a matrix lie. Four neighbouring lanes share a row of a tile of 8 rows, and
// each has `run` neighbouring elements of it. A lane's further elements are in the tiles below,
// and then in those to the right. This is the layout that PTX gives for mma. It leaves that of wmma
// open, so wmma has the same. B is held transposed.
struct Fragment {
  Fragment(Matrix matrix, Shape shape, const Type& type)
      : type(type),
        rows(matrix == kB ? shape.n : shape.m),
        columns(matrix == kC ? shape.n : shape.k),
        per_register(std::max(32 / type.bits, 1u)),
        run(matrix == kC ? 2 : per_register) {}

  uint32_t elements() const { return rows * columns / kWarpSize; }  // in each lane
  uint32_t registers() const { return elements() / per_register; }

  // Calls visit(lane, register, shift, row, column) for each element in that many registers. Those
  // beyond the matrix's own repeat it.
  template <class Visit>
  void for_each(uint32_t count, Visit visit) const {
    for (uint32_t slot = 0; slot < count * per_register; ++slot) {
      const uint32_t element = slot % elements(), tile = element / run;
      const uint32_t row = tile % (rows / 8) * 8,
                     column = tile / (rows / 8) * 4 * run + element % run;
      const uint32_t index = slot / per_register, shift = slot % per_register * type.bits;
      for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
        visit(lane, index, shift, row + lane / 4, column + lane % 4 * run);
      }
    }
  }

  const Type& type;
  uint32_t rows, columns, per_register, run;
};

void require_whole_warp(Mask lanes) {
  if (lanes != kAllLanes) throw Fault{first_lane(lanes), "it needs all 32 lanes of a warp"};
}

// A double holds every sum of the integer types exactly.
void read_matrix(const Warp& warp, const Fragment& fragment, const Operand* operands,
                 double* values) {
  const Type& type = fragment.type;
  fragment.for_each(fragment.registers(),
                    [&](auto lane, auto index, auto shift, auto row, auto column) {
                      const uint64_t bits = warp.read(operands[index])[lane] >> shift;
                      values[row * fragment.columns + column] =
                          type.is_float() ? type.to_double(bits) : int64_t(type.extend(bits));
                    });
}

// The mode is the shape. The operands are the registers of D, A, B and C, without repeats.
void multiply(Warp& warp, const Instruction& instruction, Mask lanes) {
  require_whole_warp(lanes);
  const Shape shape = kShapes[instruction.mode];
  const auto& types = warp.program.matrix_types[instruction.target];
  const Fragment d(kC, shape, *types[0]), a(kA, shape, *types[1]), b(kB, shape, *types[2]),
      c(kC, shape, *types[3]);
  const Operand *results = instruction.operands.data(), *sources = results + d.registers();
  double left[kMostElements], right[kMostElements], sums[kMostElements];
  read_matrix(warp, a, sources, left);
  read_matrix(warp, b, sources + a.registers(), right);
  read_matrix(warp, c, sources + a.registers() + b.registers(), sums);
  for (uint32_t k = 0; k < shape.k; ++k) {
    for (uint32_t m = 0; m < shape.m; ++m) {
      for (uint32_t n = 0; n < shape.n; ++n)
        sums[m * shape.n + n] += left[m * shape.k + k] * right[n * shape.k + k];
    }
  }
  d.for_each(d.registers(), [&](auto lane, auto index, auto shift, auto row, auto column) {
    const double sum = sums[row * shape.n + column];
    const uint64_t bits = d.type.is_float()       ? d.type.from_double(sum)
                          : instruction.saturates ? d.type.saturate(int64_t(sum))
                                                  : int64_t(sum);
    uint64_t& result = warp.write(results[index])[lane];
    result = (shift ? result : 0) | bits << shift;
  });
  warp.grid.budget -= shape.m * shape.n * shape.k / 16;
}

// wmma.load and wmma.store. The operands are the address, `count` registers and the stride. The
// mode is the shape, and the target is twice the matrix, plus 1 if its rows in memory are the
// fragment's columns.
template <bool Stores>
void transfer(Warp& warp, const Instruction& instruction, Mask lanes) {
  require_whole_warp(lanes);
  const Fragment fragment(Matrix(instruction.target / 2), kShapes[instruction.mode],
                          *instruction.type);
  const Operand* operands = instruction.operands.data();
  const Row bases = warp.read(operands[0]), strides = warp.read(operands[1 + instruction.count]);
  const uint32_t size = fragment.type.bytes();
  Row addresses;
  fragment.for_each(instruction.count, [&](auto lane, auto index, auto shift, auto row,
                                           auto column) {
    if (instruction.target % 2) std::swap(row, column);
    addresses[lane] = bases[lane] + (row * uint64_t(uint32_t(strides[lane])) + column) * size;
    if (lane + 1 < kWarpSize) return;
    Pointers pointers;
    locate(warp, {size, instruction.space, Stores}, addresses, instruction.offset, lanes, pointers);
    for (uint32_t each : Lanes{lanes}) {
      uint64_t bits = Stores ? warp.read(operands[1 + index])[each] >> shift : 0;
      if (Stores) {
        std::memcpy(pointers[each], &bits, size);
      } else {
        std::memcpy(&bits, pointers[each], size);
        uint64_t& result = warp.write(operands[1 + index])[each];
        result = (shift ? result : 0) | bits << shift;
      }
    }
  });
  warp.grid.budget -= 64;
}

// ldmatrix. Eight lanes give the addresses of the rows of each matrix. The mode is 1 to transpose.
void load_tiles(Warp& warp, const Instruction& instruction, Mask lanes) {
  require_whole_warp(lanes);
  Pointers rows;
  locate(warp, {16, instruction.space}, warp.read(instruction.operands[instruction.count]),
         instruction.offset, Mask(low_bits(8 * instruction.count)), rows);
  for (uint32_t tile = 0; tile < instruction.count; ++tile) {
    const auto element = [&](uint32_t row, uint32_t column) {
      if (instruction.mode) std::swap(row, column);
      return uint32_t{load_as<uint16_t>(rows[8 * tile + row] + 2 * column)};
    };
    Row& results = warp.write(instruction.operands[tile]);
    for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
      results[lane] = element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
    }
  }
}

void transpose_tile(Warp& warp, const Instruction& instruction, Mask lanes) {
  require_whole_warp(lanes);
  const Row values = warp.read(instruction.operands[1]);
  const auto element = [&](uint32_t row, uint32_t column) {
    return values[4 * row + column / 2] >> column % 2 * 16 & 0xffff;
  };
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
    warp.write(instruction.operands[0])[lane] =
        element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16;
  }
}

void finish(Decoder& decoder, Handler together) {
  decoder.require("sync");
  decoder.take("aligned");
  decoder.constant(kAllLanes);
  decoder.out.is_aligned = true;
  make_collective(decoder.out, together);
}

constexpr std::string_view kFactorTypes = "f16 bf16 tf32 f64 s8 u8 s4 u4 e4m3 e5m2";
constexpr std::string_view kSumTypes = "f32 f16 f64 s32";

// How many registers the statement has for a fragment. Those of wmma's f16 factors are always 8.
uint32_t written_registers(Decoder& decoder, Matrix matrix, const Fragment& fragment) {
  if (fragment.registers() == 0) decoder.refuse("these types in this shape");
  return decoder.opcode() == "wmma" && matrix != kC && fragment.type.name == "f16"
             ? 8
             : fragment.registers();
}

void decode_multiply(Decoder& decoder) {
  Instruction& out = decoder.out;
  const bool is_wmma = decoder.opcode() == "wmma";
  out.mode = decoder.require(kShapeNames);
  decoder.require(is_wmma ? "row col" : "row");
  decoder.require(is_wmma ? "row col" : "col");
  const Type& sum = decoder.take_type(kSumTypes);
  // wmma leaves out the types of its factors if they are f16, and then only one type remains.
  const Type* second = &decoder.take_type("f32 f16 bf16 tf32 f64 s8 u8 s4 u4 e4m3 e5m2");
  std::array<const Type*, 4> types = {&sum, find_type("f16"), find_type("f16"), second};
  if (!is_wmma || decoder.peek_type()) {
    types = {&sum, second, &decoder.take_type(kFactorTypes), &decoder.take_type(kSumTypes)};
  }
  out.saturates = !sum.is_float() && decoder.take("satfinite");
  decoder.take("rn");
  const Matrix matrices[] = {kC, kA, kB, kC};
  for (int i = 0; i < 4; ++i) {
    if (types[i]->is_float() != sum.is_float()) decoder.refuse("these types");
    const Fragment fragment(matrices[i], kShapes[out.mode], *types[i]);
    const uint32_t count = written_registers(decoder, matrices[i], fragment);
    const Type& held = types[i]->bits < 32 ? *find_type("b32") : *types[i];
    i == 0 ? decoder.destinations(count, held) : decoder.sources(count, held);
    out.operands.resize(out.operands.size() - (count - fragment.registers()));
  }
  auto& table = decoder.names.linker.program->matrix_types;
  out.target = table.size();
  table.push_back(types);
  finish(decoder, multiply);
}

void decode_wmma(Decoder& decoder) {
  if (decoder.take("mma")) return decode_multiply(decoder);
  Instruction& out = decoder.out;
  const bool stores = decoder.require("load store");
  const Matrix matrix = Matrix(std::min<int>(decoder.require("a b c d"), kC));
  const bool is_transposed = decoder.require("row col") != (matrix == kB);
  out.target = 2 * matrix + is_transposed;
  out.mode = decoder.require(kShapeNames);
  out.type = &decoder.take_type(matrix == kC ? kSumTypes : "f16 bf16 tf32 f64 s8 u8");
  decoder.take_space();
  const Fragment fragment(matrix, kShapes[out.mode], *out.type);
  out.count = written_registers(decoder, matrix, fragment);
  if (!stores) decoder.destinations(out.count, *out.type);
  decoder.address();
  std::rotate(out.operands.begin(), out.operands.end() - 1, out.operands.end());
  if (stores) decoder.sources(out.count, *out.type);
  decoder.operands_left() ? decoder.source("u32")
                          : decoder.constant(is_transposed ? fragment.rows : fragment.columns);
  finish(decoder, stores ? transfer<true> : transfer<false>);
}

void decode_load_tiles(Decoder& decoder) {
  Instruction& out = decoder.out;
  decoder.require("m8n8");
  out.count = 1 << decoder.require("x1 x2 x4");
  out.mode = decoder.take("trans");
  decoder.take_space();
  decoder.destinations(out.count, *out.type);
  decoder.address();
  finish(decoder, load_tiles);
}

void decode_transpose_tile(Decoder& decoder) {
  decoder.require("m8n8");
  decoder.require("trans");
  decoder.destination_and_sources(1);
  finish(decoder, transpose_tile);
}

constexpr Opcode kOpcodes[] = {
    {"mma", "", decode_multiply},
    {"wmma", "", decode_wmma},
    {"ldmatrix", "b16", decode_load_tiles},
    {"movmatrix", "b16", decode_transpose_tile},
};

}  // namespace

constinit const Opcodes kMatrixOpcodes = kOpcodes;

}  // namespace sim::ptx
