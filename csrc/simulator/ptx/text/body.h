// A function's body, parsed into statements and nested scopes.
#pragma once

#include "simulator/ptx/text/syntax.h"

namespace sim::ptx {

struct Statement {
  std::string_view text;
  std::string_view guard;
  bool guard_negated = false;
  std::vector<std::string_view> words;  // the opcode, and then its modifiers
  std::vector<Expression> operands;
  uint32_t scope = 0;
  bool is_labelled = false;
  std::string error;  // why it could not be parsed
};

struct Label {
  std::string_view name;
  uint32_t statement;
  std::vector<Expression> targets;  // of .branchtargets
};

struct Scope {
  uint32_t parent = 0;  // which comes earlier. The outermost scope is its own parent.
  std::vector<Declaration> declarations;
  std::vector<Label> labels;
};

struct Body {
  std::vector<Scope> scopes;
  std::vector<Statement> statements;  // the last is an added ret
};

// Never throws: what is malformed becomes a statement with an error.
Body parse_body(std::string_view text);

}  // namespace sim::ptx
