#include "simulator/ptx/text/body.h"

#include <utility>

#include "simulator/ptx/ptx.h"

namespace sim::ptx {
namespace {

std::vector<Expression> parse_operands(Lexer& lexer) {
  std::vector<Expression> operands;
  if (lexer.peek() == ";") return operands;
  do {
    operands.push_back(parse_expression(lexer));
  } while (lexer.accept(","));
  if (lexer.peek() != ";") lexer.fail("';'");
  return operands;
}

void split_at_dots(std::string_view token, std::vector<std::string_view>& words) {
  for (size_t dot; (dot = token.find('.')) != token.npos; token.remove_prefix(dot + 1)) {
    words.push_back(token.substr(0, dot));
  }
  words.push_back(token);
}

class BodyParser {
 public:
  explicit BodyParser(std::string_view text) : lexer_(text) {}

  Body parse() {
    body_.scopes.emplace_back();
    while (!lexer_.peek().empty()) {
      const Lexer start = lexer_;
      Statement statement;
      try {
        if (parse_directive()) continue;
        parse_instruction(statement);
      } catch (const Error& error) {
        statement.error = error.what();
        lexer_ = start;
        statement.text = lexer_.skip_statement();
      }
      add(std::move(statement));
    }
    Statement last;
    last.text = "ret";
    last.words = {"ret"};
    add(std::move(last));
    return std::move(body_);
  }

 private:
  Scope& scope() { return body_.scopes[scope_]; }

  void add(Statement statement) {
    statement.scope = scope_;
    statement.is_labelled = std::exchange(is_labelled_, false);
    body_.statements.push_back(std::move(statement));
  }

  // Whatever is not an instruction.
  bool parse_directive() {
    if (lexer_.accept("{")) {
      body_.scopes.emplace_back().parent = scope_;
      scope_ = body_.scopes.size() - 1;
    } else if (lexer_.accept("}")) {
      scope_ = scope().parent;
    } else if (lexer_.peek() == ".loc" || lexer_.peek() == ".file") {
      lexer_.skip_line();
    } else if (lexer_.peek() == ".pragma" || lexer_.peek() == ";") {
      lexer_.skip_statement();
    } else if (is_state_space(lexer_.peek())) {
      for (Declaration& declaration : parse_declarations(lexer_)) {
        scope().declarations.push_back(std::move(declaration));
      }
    } else {
      return parse_label();
    }
    return true;
  }

  bool parse_label() {
    Lexer ahead = lexer_;
    const std::string_view name = ahead.next();
    if (!lexer_.at_name() || !ahead.accept(":")) return false;
    lexer_ = ahead;
    Label label{name, uint32_t(body_.statements.size()), {}};
    if (lexer_.accept(".callprototype") || lexer_.accept(".calltargets")) {
      lexer_.skip_statement();
    } else if (lexer_.accept(".branchtargets")) {
      label.targets = parse_operands(lexer_);
    }
    is_labelled_ = true;
    scope().labels.push_back(std::move(label));
    return true;
  }

  void parse_instruction(Statement& statement) {
    const char* begin = lexer_.peek().data();
    if (lexer_.accept("@")) {
      statement.guard_negated = lexer_.accept("!");
      statement.guard = lexer_.name();
    }
    split_at_dots(lexer_.name(), statement.words);
    while (lexer_.peek().starts_with('.')) statement.words.push_back(lexer_.next().substr(1));
    statement.operands = parse_operands(lexer_);
    statement.text = {begin, lexer_.next().data()};
  }

  Lexer lexer_;
  Body body_;
  uint32_t scope_ = 0;
  bool is_labelled_ = false;
};

}  // namespace

Body parse_body(std::string_view text) {
  return BodyParser(text).parse();
}

}  // namespace sim::ptx
