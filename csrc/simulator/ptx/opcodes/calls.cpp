// Calls and the stack. Arguments and results are copied between the frames of the two functions.
#include "simulator/ptx/decode/names.h"
#include "simulator/ptx/opcodes/memory.h"
#include "simulator/ptx/opcodes/system_calls.h"

namespace sim::ptx {
namespace {

void copy_slots(char* to_frame, const std::vector<Slot>& to, const char* from_frame,
                const std::vector<Slot>& from) {
  for (size_t i = 0; i < to.size(); ++i) {
    std::memcpy(to_frame + to[i].offset, from_frame + from[i].offset,
                std::min(to[i].size, from[i].size));
  }
}

void save_registers(Warp& warp, const Function& function, uint32_t lane) {
  std::vector<uint64_t>& saved = warp.stacks.saved_registers[lane];
  for (uint32_t row = function.first_row; row < function.end_row; ++row)
    saved.push_back(warp.rows[row][lane]);
  for (uint32_t i = function.first_predicate; i < function.end_predicate; ++i)
    saved.push_back(warp.predicates[i]);
}

void restore_registers(Warp& warp, const Function& function, uint32_t lane) {
  std::vector<uint64_t>& saved = warp.stacks.saved_registers[lane];
  for (uint32_t i = function.end_predicate; i-- > function.first_predicate; saved.pop_back()) {
    warp.set({.index = i}, lane_bit(lane), saved.back());
  }
  for (uint32_t row = function.end_row; row-- > function.first_row; saved.pop_back()) {
    warp.rows[row][lane] = saved.back();
  }
}

void enter(Warp& warp, const Instruction& instruction, const Function& function, Mask lanes) {
  const Call& call = warp.program.calls[instruction.target];
  if (call.arguments.size() != function.parameters.size() ||
      call.results.size() != function.results.size()) {
    throw Fault{first_lane(lanes),
                "the call does not match the parameters of " + quoted(function.name)};
  }
  Stacks& stacks = warp.stacks;
  for (uint32_t lane : Lanes{lanes}) {
    std::vector<Activation>& activations = stacks.activations[lane];
    const bool is_active =
        std::any_of(activations.rbegin(), activations.rend(),
                    [&](const Activation& a) { return a.function == &function; });
    uint64_t& frame = warp.rows[kFrameRow][lane];
    const uint32_t caller_frame = frame;
    activations.push_back({&function, &instruction, caller_frame, stacks.top[lane], is_active});
    if (is_active) save_registers(warp, function, lane);
    // A GPU keeps saved registers on the stack, so they count against it. Endless recursion ends.
    const uint32_t saved_bytes = is_active ? 4 * (function.end_row - function.first_row + 1) : 0;
    frame = stacks.push(lane, function.frame_bytes + saved_bytes, function.frame_alignment);
    char* memory = stacks.memory(lane);
    copy_slots(memory + frame, function.parameters, memory + caller_frame, call.arguments);
  }
  warp.grid.budget -= 16;
  warp.jump(lanes, &warp.program.code[function.entry], 1);
}

void call_directly(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Program& program = warp.program;
  enter(warp, instruction, program.functions[program.calls[instruction.target].function], lanes);
}

void call_indirectly(Warp& warp, const Instruction& instruction, Mask lanes) {
  const std::vector<Function>& functions = warp.program.functions;
  for (uint32_t lane : Lanes{lanes}) {
    const uint64_t address = warp.read(instruction.operands[0])[lane];
    const auto function =
        std::ranges::find(functions.begin() + 1, functions.end(), address, &Function::address);
    if (function == functions.end())
      throw Fault{lane, "the pointer is not to a function of this module"};
    enter(warp, instruction, *function, lane_bit(lane));
  }
}

void leave(Warp& warp, const Instruction&, Mask lanes) {
  Stacks& stacks = warp.stacks;
  if (stacks.activations[first_lane(lanes)].empty()) return warp.exit(lanes);
  for (uint32_t lane : Lanes{lanes}) {
    const Activation activation = stacks.activations[lane].back();
    stacks.activations[lane].pop_back();
    uint64_t& frame = warp.rows[kFrameRow][lane];
    char* memory = stacks.memory(lane);
    copy_slots(memory + activation.caller_frame,
               warp.program.calls[activation.call->target].results, memory + frame,
               activation.function->results);
    if (activation.has_saved_registers) restore_registers(warp, *activation.function, lane);
    frame = activation.caller_frame;
    stacks.top[lane] = activation.caller_top;
    warp.jump(lane_bit(lane), activation.call + 1, -1);
  }
}

void allocate_on_stack(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (uint32_t lane : Lanes{lanes}) {
    const uint64_t size = instruction.type->extend(warp.read(instruction.operands[1])[lane]);
    warp.write(instruction.operands[0])[lane] = warp.stacks.push(lane, size, instruction.count);
  }
}

void save_stack(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (uint32_t lane : Lanes{lanes})
    warp.write(instruction.operands[0])[lane] = warp.stacks.top[lane];
}

void restore_stack(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (uint32_t lane : Lanes{lanes}) {
    const uint32_t top = warp.read(instruction.operands[0])[lane];
    if (top > warp.stacks.top[lane] || top < warp.rows[kFrameRow][lane]) {
      throw Fault{lane, "the value is not from a stacksave of this call"};
    }
    warp.stacks.top[lane] = top;
  }
}

std::vector<Slot> take_slots(Decoder& decoder) {
  std::vector<Slot> slots;
  if (!decoder.operands_left() || decoder.peek().kind != Expression::List) return slots;
  for (const Expression& item : decoder.next().items) {
    slots.push_back(decoder.names.slot(item.name, decoder.statement.scope));
  }
  return slots;
}

void decode_call(Decoder& decoder) {
  Instruction& out = decoder.out;
  Names& names = decoder.names;
  decoder.take("uni");
  Call call;
  call.results = take_slots(decoder);
  const Expression& callee = decoder.next();
  call.arguments = take_slots(decoder);
  if (names.find_register(callee.name, decoder.statement.scope)) {
    decoder.source(callee, *find_type("u64"));
    decoder.next();  // a prototype or a list of targets
    names.linker.add_all_functions();
    out.run = call_indirectly;
  } else if (const Symbol* symbol = names.linker.symbols.find(callee.name, names.symbol.unit)) {
    if (symbol->definition->kind != Definition::Function)
      throw Error(quoted(callee.name) + " is not a device function");
    call.function = names.linker.add_function(*symbol);
    out.run = call_directly;
  } else {
    out.run = system_call(callee.name, call);
  }
  out.role = Role::Steers;
  out.target = names.linker.program->calls.size();
  names.linker.program->calls.push_back(std::move(call));
}

void decode_return(Decoder& decoder) {
  decoder.take("uni");
  decoder.out.role = Role::Steers;
  decoder.out.run = leave;
}

void decode_allocation(Decoder& decoder) {
  plain<1, allocate_on_stack>(decoder);
  const uint64_t alignment = decoder.operands_left() ? decoder.next_integer() : 8;
  if (!std::has_single_bit(alignment) || alignment > 1 << 23) decoder.refuse("this alignment");
  decoder.out.count = alignment;
}

void decode_restore(Decoder& decoder) {
  decoder.source(*decoder.out.type);
  decoder.out.run = restore_stack;
}

constexpr Opcode kOpcodes[] = {
    {"call", "", decode_call},
    {"ret", "", decode_return},
    {"alloca", "u64 u32", decode_allocation},
    {"stacksave", "u64 u32", plain<0, save_stack>},
    {"stackrestore", "u64 u32", decode_restore},
};

}  // namespace

constinit const Opcodes kCallOpcodes = kOpcodes;

}  // namespace sim::ptx
