// Turns one statement into an instruction. An opcode takes the modifiers and the operands that it
// understands, and whatever is left over makes the instruction a fault.
#pragma once

#include "simulator/ptx/program.h"
#include "simulator/ptx/text/body.h"

namespace sim::ptx {

class Names;

// The address base + offset.
struct Place {
  Operand base;
  uint64_t offset;
  Space space;
};

// Lists of choices are words with spaces between them, such as "rn rz rm rp". Returns the position
// of a word in one, or -1.
int position_in(std::string_view choices, std::string_view word);

class Decoder {
 public:
  Decoder(Names& names, const Statement& statement);

  void decode_guard();
  void check_all_used() const;
  [[noreturn]] void refuse(std::string_view what) const;

  std::string_view opcode() const { return statement.words[0]; }
  // These take the first modifier that is among the choices. Some return its position there.
  bool take(std::string_view choices) { return take_one(choices) >= 0; }
  int take_one(std::string_view choices);
  int require(std::string_view choices);
  // The first type that is not yet taken.
  const Type* peek_type() const;
  const Type& take_type(std::string_view choices);
  // These set the instruction's rounding, count and space.
  bool take_rounding();
  void take_vector();
  void take_space();
  // The memory order and its scope, which ask for nothing more where one thread runs at a time.
  bool take_ordering();

  size_t operands_left() const { return statement.operands.size() - next_operand_; }
  const Expression& peek() const;
  const Expression& next();
  uint64_t next_integer();
  bool is_predicate(const Expression& expression) const;

  // These append to the instruction's operands, and take the statement's next one unless they are
  // given an expression.
  void destination(const Expression& expression);
  void destination() { destination(next()); }
  void source(const Expression& expression, const Type& type);
  void source(const Type& type) { source(next(), type); }
  void source(std::string_view type) { source(*find_type(type)); }
  void constant(uint64_t value);
  void predicate_destination(const Expression& expression);
  void predicate_destination() { predicate_destination(next()); }
  void discard_predicate();
  void predicate_source();
  // A destination that may be followed by a bar and a predicate. It always appends two operands.
  void destination_and_predicate();
  // A vector in braces, or one value. A value of 128 bits appends two operands.
  void destinations(uint32_t count, const Type& type) { append_elements(count, type, true); }
  void sources(uint32_t count, const Type& type) { append_elements(count, type, false); }
  // The usual form: a destination and sources of the instruction's type.
  void destination_and_sources(int count);
  // An operand in brackets, in the given space. Appends its base.
  Place address(Space space);
  // The same in the instruction's space. Sets the instruction's offset too.
  void address();
  // A register, a number, or the address of a variable or a function. Appends its base.
  Place value_or_address(const Expression& expression, const Type& type);

  Names& names;
  const Statement& statement;
  Instruction out;

 private:
  bool is_taken(size_t word) const { return taken_ >> word & 1; }
  Operand register_named(const Expression& expression, bool is_predicate, uint32_t bits = 0);
  void append_elements(uint32_t count, const Type& type, bool are_written);

  uint64_t taken_ = 1;  // a bit for each word. The opcode is the first.
  size_t next_operand_ = 0;
};

}  // namespace sim::ptx
