// Asynchronous copies to shared memory, and the barriers in shared memory that may track them.
#include "simulator/ptx/opcodes/memory.h"

namespace sim::ptx {
namespace {

// The 8 bytes of an mbarrier, whose layout is opaque to kernels.
struct MemoryBarrier {
  uint32_t expected : 31, phase : 1;
  uint32_t pending;
};

char* locate_barrier(Warp& warp, const Instruction& instruction, size_t operand, uint32_t lane) {
  const uint64_t address = warp.read(instruction.operands[operand])[lane] + instruction.offset;
  return locate(warp, {sizeof(MemoryBarrier), instruction.space, true}, address, lane);
}

void initialise_barrier(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (uint32_t lane : Lanes{lanes}) {
    const uint32_t count = warp.read(instruction.operands[1])[lane];
    store_as(locate_barrier(warp, instruction, 0, lane), MemoryBarrier{count, 0, count});
  }
}

// Returns the state from before.
uint64_t arrive_at(char* pointer, uint32_t count, bool drops, uint32_t lane) {
  auto barrier = load_as<MemoryBarrier>(pointer);
  const auto before = load_as<uint64_t>(pointer);
  constexpr uint32_t kMostArrivals = 1 << 20;
  if (barrier.expected >= kMostArrivals) throw Fault{lane, "the mbarrier is not initialised"};
  if (count > barrier.pending) throw Fault{lane, "the mbarrier does not expect this many arrivals"};
  if (drops) barrier.expected -= count;
  barrier.pending -= count;
  if (barrier.pending == 0) barrier = {barrier.expected, !barrier.phase, barrier.expected};
  store_as(pointer, barrier);
  return before;
}

// The mode is 1 if the thread also leaves the barrier for good.
void arrive(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (uint32_t lane : Lanes{lanes}) {
    const uint32_t count = warp.read(instruction.operands[2])[lane];
    warp.write(instruction.operands[0])[lane] =
        arrive_at(locate_barrier(warp, instruction, 1, lane), count, instruction.mode, lane);
  }
  warp.grid.has_advanced = true;
}

// The mode is 1 if the last operand is a phase's parity, and not a state that `arrive` gave.
void test_phase(Warp& warp, const Instruction& instruction, Mask lanes) {
  Mask complete = 0;
  uint64_t finding = 0;
  for (uint32_t lane : Lanes{lanes}) {
    const char* pointer = locate_barrier(warp, instruction, 1, lane);
    const uint64_t given = warp.read(instruction.operands[2])[lane];
    const uint32_t phase = instruction.mode ? given & 1 : std::bit_cast<MemoryBarrier>(given).phase;
    if (load_as<MemoryBarrier>(pointer).phase != phase) complete |= lane_bit(lane);
    finding = mix(finding, load_as<uint64_t>(pointer));
  }
  warp.set(instruction.operands[0], lanes, complete);
  if (complete != lanes) warp.observe(instruction, lanes, finding);
}

void decode_barrier(Decoder& decoder) {
  Instruction& out = decoder.out;
  decoder.take_space();
  decoder.take_ordering();
  const int action = decoder.require("init inval arrive arrive_drop test_wait try_wait");
  if (action < 2) {
    decoder.address();
    if (action == 0) {
      decoder.source("u32");
    } else {
      decoder.constant(~uint64_t{0});  // a count that marks it as not initialised
    }
    out.run = initialise_barrier;
  } else if (action < 4) {
    decoder.take("noComplete");
    decoder.destination();
    decoder.address();
    decoder.operands_left() ? decoder.source("u32") : decoder.constant(1);
    out.mode = action == 3;
    out.run = arrive;
  } else {
    out.mode = decoder.take("parity");
    decoder.predicate_destination();
    decoder.address();
    decoder.source("b64");
    if (decoder.operands_left()) decoder.source("u32");  // for how long it may sleep
    out.run = test_phase;
  }
}

// The operands are the bases of the destination and the source, the source's offset, and either
// how many bytes to read or a predicate that says to read none.
void start_copy(Warp& warp, const Instruction& instruction, Mask lanes) {
  const std::vector<Operand>& operands = instruction.operands;
  const uint32_t size = instruction.count;
  const Row& sources = warp.read(operands[1]);
  const uint64_t source_offset = warp.read(operands[2])[0];
  Pointers destinations;
  locate(warp, {size, Space::Shared, true}, warp.read(operands[0]), instruction.offset, lanes,
         destinations);
  Mask reading = 0;
  uint64_t total = 0;
  for (uint32_t lane : Lanes{lanes}) {
    const uint32_t read = !operands[3].is_predicate            ? warp.read(operands[3])[lane]
                          : warp.test(operands[3]) >> lane & 1 ? 0
                                                               : size;
    if (read > size) throw Fault{lane, "it reads more bytes than it copies"};
    const char* source = nullptr;
    if (read) {
      const uint64_t address = sources[lane] + source_offset;
      if (address % size) throw Fault{lane, "the global address is misaligned"};
      locate(warp, {1, Space::Global}, address + read - 1, lane);
      source = locate(warp, {1, Space::Global}, address, lane);
      reading |= lane_bit(lane);
      total += read;
    }
    warp.copies.add(lane, destinations[lane], size, source, read);
  }
  count_traffic(warp, sources, source_offset, reading, total);
}

void commit_copies(Warp& warp, const Instruction&, Mask lanes) {
  warp.copies.commit(lanes);
}

void wait_for_groups(Warp& warp, const Instruction& instruction, Mask lanes) {
  warp.copies.complete(lanes, instruction.count);
}

void wait_for_all(Warp& warp, const Instruction&, Mask lanes) {
  warp.copies.complete_all(lanes);
}

// With mode 0 the arrival is one that the barrier did not expect, so it leaves the count as it is.
void arrive_after_copies(Warp& warp, const Instruction& instruction, Mask lanes) {
  warp.copies.complete_all(lanes);
  for (uint32_t lane : Lanes{lanes}) {
    arrive_at(locate_barrier(warp, instruction, 0, lane), instruction.mode, false, lane);
  }
}

void decode_start_copy(Decoder& decoder) {
  Instruction& out = decoder.out;
  decoder.require("ca cg");
  decoder.require("shared shared::cta");
  decoder.require("global");
  out.offset = decoder.address(Space::Shared).offset;
  decoder.constant(decoder.address(Space::Global).offset);
  const uint64_t size = decoder.next_integer();
  if (size != 4 && size != 8 && size != 16) decoder.refuse("this size");
  out.count = size;
  const bool has_policy = take_cache_hints(decoder);
  if (decoder.operands_left() == has_policy) {
    decoder.constant(size);
  } else if (decoder.is_predicate(decoder.peek())) {
    decoder.predicate_source();
  } else {
    decoder.source("u32");
  }
  if (has_policy) decoder.next();
  out.run = start_copy;
}

void decode_copy(Decoder& decoder) {
  Instruction& out = decoder.out;
  decoder.require("async");
  if (decoder.take("bulk")) decoder.refuse("the modifier .bulk");
  if (decoder.take("commit_group")) {
    out.run = commit_copies;
  } else if (decoder.take("wait_all")) {
    out.run = wait_for_all;
  } else if (decoder.take("wait_group")) {
    out.count = decoder.next_integer();
    out.run = wait_for_groups;
  } else if (decoder.take("mbarrier")) {
    decoder.require("arrive");
    decoder.take_type("b64");
    decoder.take_space();
    decoder.address();
    out.mode = decoder.take("noinc");
    out.run = arrive_after_copies;
  } else {
    decode_start_copy(decoder);
  }
}

constexpr Opcode kOpcodes[] = {
    {"cp", "", decode_copy},
    {"mbarrier", "b64", decode_barrier},
};

}  // namespace

constinit const Opcodes kAsyncOpcodes = kOpcodes;

}  // namespace sim::ptx
