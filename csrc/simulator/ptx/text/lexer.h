// Cuts PTX into tokens, which are views of the text.
#pragma once

#include <string>
#include <string_view>

namespace sim::ptx {

class Lexer {
 public:
  explicit Lexer(std::string_view text);

  // Empty at the end of the text. An opcode is one token with all its modifiers.
  std::string_view peek() const { return token_; }
  std::string_view next();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  bool at_name() const;
  bool at_number() const;
  std::string_view name();

  // For .loc and .file, which end with their line and not with a semicolon.
  void skip_line();
  // At an opening brace. Returns what lies between the braces, without making tokens of it.
  std::string_view skip_braces();
  // Returns the text up to the next semicolon, and moves past that.
  std::string_view skip_statement();

  size_t line() const;
  [[noreturn]] void fail(std::string_view expected) const;

 private:
  char at(size_t position) const { return position < text_.size() ? text_[position] : '\0'; }
  size_t token_begin() const { return token_.data() - text_.data(); }
  size_t past_comment(size_t position) const;
  size_t past_string(size_t position) const;
  size_t past_word(size_t position) const;
  void scan_from(size_t position);

  std::string_view text_, token_;
};

// Text for a message: on one line, in quotes, and cut off if it is long.
std::string quoted(std::string_view text);

}  // namespace sim::ptx
