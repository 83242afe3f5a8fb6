#include "simulator/ptx/text/unit.h"

#include <charconv>

namespace sim::ptx {
namespace {

int parse_target(Lexer& lexer) {
  int target = 0;
  do {
    const std::string_view word = lexer.name();
    if (word.starts_with("sm_")) std::from_chars(word.begin() + 3, word.end(), target);
  } while (lexer.accept(","));
  return target;
}

std::vector<Declaration> parse_parameters(Lexer& lexer) {
  std::vector<Declaration> parameters;
  if (!lexer.accept("(") || lexer.accept(")")) return parameters;
  do {
    parameters.push_back(parse_parameter(lexer));
  } while (lexer.accept(","));
  lexer.expect(")");
  return parameters;
}

Dim3 parse_extents(Lexer& lexer) {
  Dim3 extents;
  for (uint32_t* extent : {&extents.x, &extents.y, &extents.z}) {
    *extent = std::min<uint64_t>(parse_integer(lexer), 1 << 20);
    if (!lexer.accept(",")) break;
  }
  return extents;
}

void parse_function_directives(Lexer& lexer, Definition& function) {
  while (lexer.peek().starts_with('.')) {
    const std::string_view directive = lexer.next();
    if (directive == ".maxntid") {
      function.max_threads = std::min(function.max_threads, parse_extents(lexer).count());
    } else if (directive == ".reqntid") {
      function.required_block = parse_extents(lexer);
      function.max_threads = std::min(function.max_threads, function.required_block->count());
    } else if (directive == ".pragma") {
      lexer.skip_statement();
    } else if (lexer.at_number()) {  // a hint such as .maxnreg
      parse_extents(lexer);
    }
  }
}

void parse_function(Lexer& lexer, Linkage linkage, Unit& unit) {
  Definition function;
  function.linkage = linkage;
  function.kind = lexer.next() == ".entry" ? Definition::Kernel : Definition::Function;
  if (function.kind == Definition::Function) function.results = parse_parameters(lexer);
  function.name = lexer.name();
  function.parameters = parse_parameters(lexer);
  parse_function_directives(lexer, function);
  if (lexer.accept(";")) return;
  function.body = lexer.skip_braces();
  unit.definitions.push_back(std::move(function));
}

void parse_variables(Lexer& lexer, Linkage linkage, Unit& unit) {
  for (Declaration& declaration : parse_declarations(lexer)) {
    if (linkage == Linkage::External && declaration.space != Space::Shared) continue;
    Definition& definition = unit.definitions.emplace_back();
    definition.linkage = linkage;
    definition.name = declaration.name;
    definition.variable = std::move(declaration);
  }
}

Linkage parse_linkage(Lexer& lexer) {
  if (lexer.accept(".visible")) return Linkage::Visible;
  if (lexer.accept(".weak") || lexer.accept(".common")) return Linkage::Weak;
  return lexer.accept(".extern") ? Linkage::External : Linkage::Internal;
}

void parse_directive(Lexer& lexer, Unit& unit) {
  if (lexer.accept(".version")) {
    lexer.next();
  } else if (lexer.accept(".target")) {
    unit.target = parse_target(lexer);
  } else if (lexer.accept(".address_size")) {
    lexer.expect("64");
  } else if (lexer.peek() == ".file" || lexer.peek() == ".loc") {
    lexer.skip_line();
  } else if (lexer.accept(".section")) {
    while (lexer.peek().starts_with('.') || lexer.at_name()) lexer.next();
    lexer.skip_braces();
  } else if (lexer.accept(".pragma")) {
    lexer.skip_statement();
  } else if (lexer.accept(".alias")) {
    const std::string_view name = lexer.name();
    lexer.expect(",");
    unit.aliases.push_back({name, lexer.name()});
  } else if (!lexer.accept(";")) {
    const Linkage linkage = parse_linkage(lexer);
    if (lexer.peek() == ".entry" || lexer.peek() == ".func") {
      parse_function(lexer, linkage, unit);
    } else if (is_state_space(lexer.peek())) {
      parse_variables(lexer, linkage, unit);
    } else {
      lexer.fail("a directive");
    }
  }
}

}  // namespace

Unit index_unit(std::string_view text) {
  Lexer lexer(text);
  Unit unit;
  try {
    if (lexer.peek() != ".version") lexer.fail("'.version'");
    while (!lexer.peek().empty()) parse_directive(lexer, unit);
  } catch (const Error& error) {
    throw Error("line " + std::to_string(lexer.line()) + " of the PTX: " + error.what());
  }
  return unit;
}

}  // namespace sim::ptx
