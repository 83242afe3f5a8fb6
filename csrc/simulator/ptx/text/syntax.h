// The pieces of PTX's grammar that modules and function bodies share.
#pragma once

#include <vector>

#include "simulator/ptx/text/lexer.h"
#include "simulator/ptx/types.h"

namespace sim::ptx {

// An instruction's operand, or a variable's initial value.
struct Expression {
  enum Kind : uint8_t {
    Name,     // name+value, or !name
    Integer,  // value
    Single,   // the bits of a float in value
    Double,   // the bits of a double in value
    Vector,   // {items}
    List,     // (items)
    Address,  // [item]
    Pair,     // item|item
    Generic,  // generic(item)+value
    Masked,   // value(item), which selects one byte of an address
  };

  Kind kind = Integer;
  bool negated = false;
  std::string_view name;
  uint64_t value = 0;
  std::vector<Expression> items;

  bool is_number() const { return kind == Integer || kind == Single || kind == Double; }
  // A number as a value of that type.
  uint64_t bits_as(const Type& type) const;
};

struct Declaration {
  Space space = Space::Global;
  const Type* type = nullptr;
  std::string_view name;
  uint64_t alignment = 1;
  uint64_t size = 0;              // 0 for an array whose length is left out
  std::vector<uint64_t> extents;  // of an array or a vector
  uint64_t range = 0;             // 5 for the registers %r<5>
  bool managed = false;
  std::string_view initializer;  // its text, which may be long and is seldom needed
};

Expression parse_expression(Lexer& lexer);
uint64_t parse_integer(Lexer& lexer);

bool is_state_space(std::string_view token);
// At a state space: a parameter, or else a whole statement, which may declare several names.
Declaration parse_parameter(Lexer& lexer);
std::vector<Declaration> parse_declarations(Lexer& lexer);

}  // namespace sim::ptx
