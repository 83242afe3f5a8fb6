#include "simulator/ptx/decode/decoder.h"

#include "simulator/ptx/decode/names.h"

namespace sim::ptx {
namespace {

bool is_discarded(const Expression& expression) {
  return expression.kind == Expression::Name && expression.name == "_";
}

}  // namespace

int position_in(std::string_view choices, std::string_view word) {
  for (int position = 0;; ++position) {
    const size_t space = choices.find(' ');
    if (choices.substr(0, space) == word) return position;
    if (space == choices.npos) return -1;
    choices.remove_prefix(space + 1);
  }
}

Decoder::Decoder(Names& names, const Statement& statement) : names(names), statement(statement) {
  out.text = statement.text;
  out.operands.reserve(statement.operands.size());
}

void Decoder::decode_guard() {
  if (statement.words.size() > 64) throw Error("it has too many modifiers");
  if (statement.guard.empty()) return;
  const auto guard = names.find_register(statement.guard, statement.scope);
  if (!guard || !guard->is_predicate) throw Error(quoted(statement.guard) + " is not a predicate");
  out.guard = guard->index;
  out.guard_flip = statement.guard_negated ? kAllLanes : 0;
}

void Decoder::check_all_used() const {
  for (size_t i = 1; i < statement.words.size(); ++i) {
    if (!is_taken(i)) refuse("the modifier ." + std::string(statement.words[i]));
  }
  if (operands_left()) refuse("this number of operands");
}

void Decoder::refuse(std::string_view what) const {
  throw Error(quoted(opcode()) + " is not simulated with " + std::string(what));
}

int Decoder::take_one(std::string_view choices) {
  for (size_t i = 1; i < statement.words.size(); ++i) {
    const int position = is_taken(i) ? -1 : position_in(choices, statement.words[i]);
    if (position >= 0) {
      taken_ |= uint64_t{1} << i;
      return position;
    }
  }
  return -1;
}

int Decoder::require(std::string_view choices) {
  const int position = take_one(choices);
  if (position < 0) refuse("none of the modifiers " + quoted(choices));
  return position;
}

const Type* Decoder::peek_type() const {
  for (size_t i = 1; i < statement.words.size(); ++i) {
    if (const Type* type = is_taken(i) ? nullptr : find_type(statement.words[i])) return type;
  }
  return nullptr;
}

const Type& Decoder::take_type(std::string_view choices) {
  const Type* type = peek_type();
  if (!type || position_in(choices, type->name) < 0) refuse("these types");
  take(type->name);
  return *type;
}

bool Decoder::take_rounding() {
  const int position = take_one("rn rz rm rp");
  if (position >= 0) out.rounding = Rounding(position);
  return position >= 0;
}

void Decoder::take_vector() {
  out.count = 1 << (take_one("v2 v4 v8") + 1);
}

void Decoder::take_space() {
  if (take("global")) {
    out.space = Space::Global;
  } else if (take("shared shared::cta shared::cluster")) {  // a cluster is one block
    out.space = Space::Shared;
  } else if (take("param param::entry param::func")) {
    out.space = Space::Parameter;
  } else if (take("local")) {
    out.space = Space::Local;
  } else if (take("const")) {
    out.space = Space::Constant;
  }
}

bool Decoder::take_ordering() {
  const bool has_order = take("relaxed acquire release acq_rel");
  return take("cta cluster gpu sys") || has_order;
}

const Expression& Decoder::peek() const {
  if (!operands_left()) throw Error("an operand is missing");
  return statement.operands[next_operand_];
}

const Expression& Decoder::next() {
  const Expression& expression = peek();
  ++next_operand_;
  return expression;
}

uint64_t Decoder::next_integer() {
  if (peek().kind != Expression::Integer) throw Error("an operand has to be an integer");
  return next().value;
}

bool Decoder::is_predicate(const Expression& expression) const {
  const auto operand = names.find_register(expression.name, statement.scope);
  return operand && operand->is_predicate;
}

Operand Decoder::register_named(const Expression& expression, bool is_predicate, uint32_t bits) {
  if (expression.kind != Expression::Name || expression.value) {
    throw Error("an operand has to be a register");
  }
  auto operand = names.find_register(expression.name, statement.scope, bits);
  if (!operand || operand->is_predicate != is_predicate || (expression.negated && !is_predicate)) {
    throw Error(quoted(expression.name) + " is not a " + (is_predicate ? "predicate" : "register"));
  }
  operand->negated = expression.negated;
  return *operand;
}

void Decoder::destination(const Expression& expression) {
  Operand operand{.index = kDiscardedRow};
  if (!is_discarded(expression)) {
    operand = register_named(expression, false);
    if (operand.index < kFirstRow) throw Error(quoted(expression.name) + " cannot be written");
  }
  operand.is_written = true;
  out.operands.push_back(operand);
}

void Decoder::source(const Expression& expression, const Type& type) {
  if (value_or_address(expression, type).offset) refuse("an operand that has an offset");
}

void Decoder::constant(uint64_t value) {
  out.operands.push_back(names.linker.constant(value));
}

void Decoder::predicate_destination(const Expression& expression) {
  if (is_discarded(expression)) return discard_predicate();
  if (expression.negated) throw Error("a destination cannot be negated");
  out.operands.push_back(register_named(expression, true));
  out.operands.back().is_written = true;
}

void Decoder::discard_predicate() {
  out.operands.push_back({.index = kDiscardedPredicate, .is_predicate = true, .is_written = true});
}

void Decoder::predicate_source() {
  const Expression& expression = next();
  if (expression.kind == Expression::Integer) {
    out.operands.push_back(
        {.index = kTruePredicate, .is_predicate = true, .negated = !expression.value});
  } else {
    out.operands.push_back(register_named(expression, true));
  }
}

void Decoder::destination_and_predicate() {
  const Expression& expression = next();
  if (expression.kind == Expression::Pair) {
    destination(expression.items[0]);
    predicate_destination(expression.items[1]);
  } else {
    destination(expression);
    discard_predicate();
  }
}

void Decoder::append_elements(uint32_t count, const Type& type, bool are_written) {
  const Expression& expression = next();
  const bool is_vector = expression.kind == Expression::Vector;
  if ((is_vector ? expression.items.size() : 1) != count) {
    throw Error("an operand has to have " + std::to_string(count) + " elements");
  }
  for (uint32_t i = 0; i < count; ++i) {
    const Expression& element = is_vector ? expression.items[i] : expression;
    if (type.bits > 64) {
      Operand half = register_named(element, false, type.bits);
      half.is_written = are_written;
      out.operands.push_back(half);
      ++half.index;
      out.operands.push_back(half);
    } else if (are_written) {
      destination(element);
    } else {
      source(element, type);
    }
  }
}

void Decoder::destination_and_sources(int count) {
  destination();
  for (int i = 0; i < count; ++i) source(*out.type);
}

Place Decoder::value_or_address(const Expression& expression, const Type& type) {
  Place place{{}, 0, Space::Generic};
  if (expression.is_number()) {
    place.base = names.linker.constant(expression.bits_as(type));
  } else if (expression.kind == Expression::Vector && expression.items.size() == 1) {
    return value_or_address(expression.items[0], type);
  } else if (expression.kind != Expression::Name || expression.negated) {
    throw Error("an operand has to be a register, a number or a variable");
  } else if (auto found = names.find_register(expression.name, statement.scope)) {
    if (found->is_predicate) throw Error(quoted(expression.name) + " is a predicate");
    place = {*found, expression.value, Space::Generic};
  } else {
    place = names.place(expression.name, statement.scope);
    place.offset += expression.value;
  }
  out.operands.push_back(place.base);
  return place;
}

Place Decoder::address(Space space) {
  const Expression& brackets = next();
  if (brackets.kind != Expression::Address || brackets.items.size() != 1) {
    throw Error("an operand has to be an address in brackets");
  }
  Place place = value_or_address(brackets.items[0], *find_type("u64"));
  // The parameters of a device function lie in its frame.
  const bool is_in_frame = space == Space::Parameter && place.space == Space::Local;
  if (place.space == Space::Generic) {
    place.space = space;
  } else if (space != Space::Generic && space != place.space && !is_in_frame) {
    throw Error(quoted(brackets.items[0].name) + " is in another state space");
  }
  return place;
}

void Decoder::address() {
  const Place place = address(out.space);
  out.offset = place.offset;
  out.space = place.space;
}

}  // namespace sim::ptx
