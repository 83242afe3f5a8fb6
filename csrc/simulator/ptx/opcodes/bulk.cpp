// Bulk copies and the cancelling of blocks. The simulated device is too old for them, but CuPy's
// modules hold PTX only for a newer one. Each ends at once, and reports that to its mbarrier.
#include "simulator/ptx/opcodes/bulk.h"

#include "simulator/ptx/addresses.h"
#include "simulator/ptx/opcodes/memory_barrier.h"

namespace sim::ptx {
namespace {

constexpr uint32_t kChunk = 16;

// An address takes two operands, since these instructions have several: its base and its offset.
void take_address(Decoder& decoder, Space space) {
  decoder.constant(decoder.address(space).offset);
}

struct Operands {
  Warp& warp;
  const Instruction& instruction;
  uint32_t lane;

  uint32_t word(size_t index) const { return value(index); }
  uint64_t address(size_t index) const { return value(index) + value(index + 1); }
  uint64_t value(size_t index) const { return warp.read(instruction.operands[index])[lane]; }

  void report_arrival(size_t barrier, int64_t bytes) const {
    change_barrier(locate_barrier(warp, Space::Shared, address(barrier), lane), {.bytes = -bytes},
                   lane);
  }
};

// The operands are the destination, the source and the size. `chooses` tells for each offset
// whether global memory is touched there. Shared memory gets poison where it is not.
template <class Chooses>
void copy(const Operands& operands, bool stores, Chooses chooses) {
  const auto& [warp, instruction, lane] = operands;
  const uint64_t shared = operands.address(stores ? 2 : 0),
                 global = operands.address(stores ? 0 : 2);
  const uint32_t size = operands.word(4);
  if (size % kChunk) throw Fault{lane, "the size is not a multiple of 16"};
  if (global % kChunk) throw Fault{lane, "the global address is misaligned"};
  uint64_t touched = 0;
  for (uint32_t start = 0; start < size; start += kChunk) {
    char* near = locate(warp, {kChunk, Space::Shared, !stores}, shared + start, lane);
    for (uint32_t offset = start; offset < start + kChunk; ++offset, ++near) {
      if (chooses(offset)) {
        char* far = locate(warp, {1, Space::Global, stores}, global + offset, lane);
        std::memcpy(stores ? far : near, stores ? near : far, 1);
        ++touched;
      } else if (!stores) {
        *near = char(kPoison);
      }
    }
  }
  if (warp.grid.configuration.count_traffic && size) {
    warp.grid.counts.bytes_used += touched;
    warp.grid.counts.bytes_moved += align_up(global % kSectorBytes + size, kSectorBytes);
  }
  warp.grid.has_advanced = true;
}

// Further operands: the bytes to leave out at either end, and the mbarrier.
void load(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (uint32_t lane : Lanes{lanes}) {
    const Operands operands{warp, instruction, lane};
    const uint32_t size = operands.word(4), left = operands.word(5), right = operands.word(6);
    copy(operands, false, [&](uint32_t at) { return at >= left && size - at > right; });
    operands.report_arrival(7, size);
  }
}

// A further operand has a bit for each byte of a chunk.
void store(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (uint32_t lane : Lanes{lanes}) {
    const Operands operands{warp, instruction, lane};
    copy(operands, true,
         [mask = operands.word(5)](uint32_t at) { return mask >> at % kChunk & 1; });
  }
}

// The request may always fail, and here it does. So every block of the grid runs itself.
void try_to_cancel(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (uint32_t lane : Lanes{lanes}) {
    const Operands operands{warp, instruction, lane};
    std::memset(locate(warp, {kChunk, Space::Shared, true}, operands.address(0), lane), 0, kChunk);
    operands.report_arrival(2, kChunk);
  }
  warp.grid.has_advanced = true;
}

void tell_not_cancelled(Warp& warp, const Instruction& instruction, Mask lanes) {
  warp.set(instruction.operands[0], lanes, 0);
}

// A request that has failed names no block.
void give_no_block(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (uint32_t i = 0; i < instruction.count; ++i) {
    for (uint32_t lane : Lanes{lanes}) {
      warp.write(instruction.operands[i])[lane] = kPoisonWord;
    }
  }
}

void decode_cancelling(Decoder& decoder) {
  Instruction& out = decoder.out;
  if (decoder.require("query_cancel try_cancel")) {
    decoder.require("async");
    decoder.take("shared::cta");
    decoder.require("mbarrier::complete_tx::bytes");
    decoder.take("multicast::cluster::all");
    decoder.take_type("b128");
    take_address(decoder, Space::Shared);
    take_address(decoder, Space::Shared);
    out.run = try_to_cancel;
    return;
  }
  if (decoder.take("is_canceled")) {
    decoder.take_type("pred");
    decoder.predicate_destination();
    out.run = tell_not_cancelled;
  } else {
    decoder.require("get_first_ctaid get_first_ctaid::x get_first_ctaid::y get_first_ctaid::z");
    decoder.take_vector();
    decoder.destinations(out.count, decoder.take_type("b32"));
    out.run = give_no_block;
  }
  decoder.sources(1, decoder.take_type("b128"));
}

constexpr Opcode kOpcodes[] = {
    {"clusterlaunchcontrol", "", decode_cancelling},
};

}  // namespace

void decode_bulk_copy(Decoder& decoder) {
  decoder.out.run = do_nothing;
  if (decoder.take("commit_group")) return;
  if (decoder.take("wait_group")) {
    decoder.take("read");
    decoder.next_integer();
    return;
  }
  for (std::string_view form : {"tensor", "prefetch"}) {
    if (decoder.take(form)) decoder.refuse("the modifier ." + std::string(form));
  }
  const bool stores = decoder.require("mbarrier::complete_tx::bytes bulk_group");
  decoder.require("shared::cta shared::cluster");
  decoder.require("global");
  take_address(decoder, stores ? Space::Global : Space::Shared);
  take_address(decoder, stores ? Space::Shared : Space::Global);
  decoder.source("u32");
  if (!stores) {
    const bool leaves_out = decoder.take("ignore_oob");
    for (int end = 0; end < 2; ++end) leaves_out ? decoder.source("u32") : decoder.constant(0);
    take_address(decoder, Space::Shared);
  }
  if (take_cache_hints(decoder)) decoder.next();
  if (stores) decoder.take("cp_mask") ? decoder.source("b16") : decoder.constant(0xffff);
  decoder.out.run = stores ? store : load;
}

constinit const Opcodes kBulkOpcodes = kOpcodes;

}  // namespace sim::ptx
