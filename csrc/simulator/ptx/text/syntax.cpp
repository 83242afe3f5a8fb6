#include "simulator/ptx/text/syntax.h"

#include <charconv>
#include <optional>

#include "simulator/ptx/ptx.h"

namespace sim::ptx {
namespace {

// Bounds that keep malformed text from overflowing the stack or a size.
constexpr int kDeepestNesting = 32;
constexpr uint64_t kLargestVariable = uint64_t{1} << 40;
constexpr uint64_t kLargestAlignment = 1 << 20;

template <class T, class... Base>
T read_digits(std::string_view digits, Base... base) {
  T value{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base...);
  if (error != std::errc{} || end != digits.end()) throw Error(quoted(digits) + " is not a number");
  return value;
}

Expression parse_number(Lexer& lexer) {
  if (!lexer.at_number()) lexer.fail("an operand");
  std::string_view token = lexer.next();
  const char prefix = token.size() > 2 && token[0] == '0' ? token[1] | 0x20 : '\0';
  Expression number;
  if (prefix == 'f' || prefix == 'd') {
    number.kind = prefix == 'f' ? Expression::Single : Expression::Double;
    number.value = read_digits<uint64_t>(token.substr(2), 16);
  } else if (prefix != 'x' && token.find_first_of(".eE") != token.npos) {
    number.kind = Expression::Double;
    number.value = std::bit_cast<uint64_t>(read_digits<double>(token));
  } else {
    if (token.ends_with('U')) token.remove_suffix(1);
    const int base = prefix == 'x' ? 16 : prefix == 'b' ? 2 : token[0] == '0' ? 8 : 10;
    number.value = read_digits<uint64_t>(token.substr(base == 16 || base == 2 ? 2 : 0), base);
  }
  return number;
}

Expression parse_sum(Lexer& lexer, int depth);

Expression parse_items(Lexer& lexer, Expression::Kind kind, std::string_view closing, int depth) {
  Expression group;
  group.kind = kind;
  if (lexer.accept(closing)) return group;
  do {
    group.items.push_back(parse_sum(lexer, depth + 1));
  } while (lexer.accept(","));
  lexer.expect(closing);
  return group;
}

Expression parse_term(Lexer& lexer, int depth) {
  if (depth > kDeepestNesting) throw Error("an operand is nested too deeply");
  if (lexer.accept("{")) return parse_items(lexer, Expression::Vector, "}", depth);
  if (lexer.accept("(")) return parse_items(lexer, Expression::List, ")", depth);
  if (lexer.accept("[")) return parse_items(lexer, Expression::Address, "]", depth);
  if (lexer.accept("-")) {
    Expression number = parse_term(lexer, depth + 1);
    if (!number.is_number()) throw Error("only a number can have a minus sign");
    const uint64_t sign = uint64_t{1} << (number.kind == Expression::Single ? 31 : 63);
    number.value = number.kind == Expression::Integer ? -number.value : number.value ^ sign;
    return number;
  }
  Expression term;
  if (lexer.accept("WARP_SZ")) {
    term.value = kWarpSize;
    return term;
  }
  term.negated = lexer.accept("!");
  if (term.negated || lexer.at_name()) {
    term.kind = Expression::Name;
    term.name = lexer.name();
    const bool is_generic = term.name == "generic" && lexer.accept("(");
    return is_generic ? parse_items(lexer, Expression::Generic, ")", depth) : term;
  }
  term = parse_number(lexer);
  if (!lexer.accept("(")) return term;
  Expression masked = parse_items(lexer, Expression::Masked, ")", depth);
  masked.value = term.value;
  return masked;
}

Expression parse_sum(Lexer& lexer, int depth) {
  Expression sum = parse_term(lexer, depth);
  while (lexer.accept("+") || lexer.peek() == "-") {
    const Expression offset = parse_term(lexer, depth);
    const bool takes_offset = sum.kind == Expression::Name || sum.kind == Expression::Integer ||
                              sum.kind == Expression::Generic;
    if (!takes_offset || offset.kind != Expression::Integer) {
      throw Error("only an integer can be added, to a name or an integer");
    }
    sum.value += offset.value;
  }
  return sum;
}

std::optional<Space> find_space(std::string_view token) {
  if (token == ".reg") return Space::Register;
  if (token == ".param") return Space::Parameter;
  if (token == ".global") return Space::Global;
  if (token == ".shared") return Space::Shared;
  if (token == ".local") return Space::Local;
  if (token == ".const") return Space::Constant;
  return std::nullopt;
}

uint64_t parse_alignment(Lexer& lexer) {
  const uint64_t alignment = parse_integer(lexer);
  if (!std::has_single_bit(alignment) || alignment > kLargestAlignment) {
    throw Error(std::to_string(alignment) + " is not an alignment");
  }
  return alignment;
}

// All that stands before the name.
Declaration parse_attributes(Lexer& lexer) {
  if (!is_state_space(lexer.peek())) lexer.fail("a state space");
  Declaration declaration;
  declaration.space = *find_space(lexer.next());
  uint64_t vector = 1;
  while (lexer.peek().starts_with('.')) {
    const std::string_view word = lexer.next().substr(1);
    if (word == "align") {
      declaration.alignment = parse_alignment(lexer);
    } else if (word == "ptr") {  // what follows describes the memory that is pointed to
      if (is_state_space(lexer.peek())) lexer.next();
      if (lexer.accept(".align")) parse_integer(lexer);
    } else if (word == "attribute") {
      for (std::string_view token : {"(", ".managed", ")"}) lexer.expect(token);
      declaration.managed = true;
    } else if (word == "v2" || word == "v4") {
      vector = word[1] - '0';
    } else if (word == "texref" || word == "surfref" || word == "samplerref") {
      declaration.type = find_type("b64");
    } else if (!(declaration.type = find_type(word)) || declaration.type->bytes() == 0) {
      throw Error(quoted(word) + " is not a type of variables");
    }
  }
  if (!declaration.type) lexer.fail("a type");
  if (vector > 1) declaration.extents.push_back(vector);
  declaration.size = declaration.type->bytes() * vector;
  declaration.alignment = std::max(declaration.alignment, declaration.size);
  return declaration;
}

Declaration parse_declarator(Lexer& lexer, Declaration declaration) {
  declaration.name = lexer.name();
  if (lexer.accept("<")) {
    declaration.range = parse_integer(lexer);
    lexer.expect(">");
  }
  for (int axis = 0; lexer.accept("["); ++axis) {
    const uint64_t extent = lexer.peek() == "]" ? 0 : parse_integer(lexer);
    lexer.expect("]");
    if (axis > kDeepestNesting || __int128(declaration.size) * extent > kLargestVariable) {
      throw Error(quoted(declaration.name) + " is too large");
    }
    declaration.size *= extent;
    declaration.extents.insert(declaration.extents.begin() + axis, extent);
  }
  return declaration;
}

std::string_view skip_initializer(Lexer& lexer) {
  const char* begin = lexer.peek().data();
  if (lexer.peek() == "{") {
    lexer.skip_braces();
  } else {
    parse_expression(lexer);
  }
  return {begin, lexer.peek().data()};
}

}  // namespace

uint64_t Expression::bits_as(const Type& type) const {
  if (kind == Integer) {
    const bool converts = type.is_float() && type.bits >= 32;
    return converts ? type.from_double(double(int64_t(value))) : value;
  }
  const uint32_t bits = kind == Single ? 32 : 64;
  if (type.bits == bits) return value;
  const double number = kind == Single ? kSingle.decode(value) : std::bit_cast<double>(value);
  if (type.is_float() && type.elements == 1) return type.from_double(number);
  if (type.bits == 32) return kSingle.encode(number);
  throw Error("a floating-point number is not a value of type ." + std::string(type.name));
}

Expression parse_expression(Lexer& lexer) {
  Expression first = parse_sum(lexer, 0);
  if (!lexer.accept("|")) return first;
  Expression pair;
  pair.kind = Expression::Pair;
  pair.items = {std::move(first), parse_sum(lexer, 0)};
  return pair;
}

uint64_t parse_integer(Lexer& lexer) {
  const Expression number = parse_number(lexer);
  if (number.kind != Expression::Integer) throw Error("expected an integer, but found a fraction");
  return number.value;
}

bool is_state_space(std::string_view token) {
  return find_space(token).has_value();
}

Declaration parse_parameter(Lexer& lexer) {
  return parse_declarator(lexer, parse_attributes(lexer));
}

std::vector<Declaration> parse_declarations(Lexer& lexer) {
  const Declaration attributes = parse_attributes(lexer);
  std::vector<Declaration> declarations;
  do {
    declarations.push_back(parse_declarator(lexer, attributes));
    if (lexer.accept("=")) declarations.back().initializer = skip_initializer(lexer);
  } while (lexer.accept(","));
  lexer.expect(";");
  return declarations;
}

}  // namespace sim::ptx
