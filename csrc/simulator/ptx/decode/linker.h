// Builds a kernel's program, from the functions and the shared variables that the kernel reaches.
#pragma once

#include "simulator/ptx/decode/decoder.h"
#include "simulator/ptx/decode/symbols.h"

namespace sim::ptx {

class Linker {
 public:
  explicit Linker(Symbols& symbols) : symbols(symbols) {}

  Kernel link(const Symbol& kernel);

  Operand constant(uint64_t value);
  Place place_of_variable(const Declaration& declaration, uint32_t unit, bool is_external);
  // Returns its index in the program. It is decoded after the functions that were added before.
  uint32_t add_function(const Symbol& symbol);
  // For an indirect call, whose pointer may have been made by any kernel of the module.
  void add_all_functions();

  Symbols& symbols;
  const std::shared_ptr<Program> program = std::make_shared<Program>();

 private:
  Row& new_constant();
  void decode_function(uint32_t index);
  Instruction refusal(const Instruction& unfinished, std::string reason);

  std::vector<const Symbol*> functions_;
  std::unordered_map<const Symbol*, uint32_t> function_indices_;
  std::unordered_map<uint64_t, const Row*> constants_;
  std::unordered_map<const char*, uint64_t> shared_offsets_;  // by the name's place in the text
  uint64_t shared_bytes_ = 0, dynamic_alignment_ = 16;
  // Dynamic shared memory follows the rest, so its address is filled in last.
  Row& dynamic_address_ = new_constant();
};

std::vector<Parameter> lay_out_parameters(const Definition& kernel);

}  // namespace sim::ptx
