#include "simulator/ptx/text/lexer.h"

#include <algorithm>

#include "simulator/ptx/ptx.h"

namespace sim::ptx {
namespace {

// Texts that come from a binary are padded with zeros.
bool is_space(char c) {
  return c == ' ' || c == '\t' || c == '\n' || c == '\r' || c == '\0';
}

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool starts_name(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' || c == '%';
}

}  // namespace

Lexer::Lexer(std::string_view text) : text_(text) {
  scan_from(0);
}

std::string_view Lexer::next() {
  std::string_view token = token_;
  scan_from(token_begin() + token.size());
  return token;
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) fail(quoted(token));
}

bool Lexer::at_name() const {
  return !token_.empty() && starts_name(token_[0]);
}

bool Lexer::at_number() const {
  return !token_.empty() && is_digit(token_[0]);
}

std::string_view Lexer::name() {
  if (!at_name()) fail("a name");
  return next();
}

void Lexer::skip_line() {
  scan_from(std::min(text_.find('\n', token_begin()), text_.size()));
}

std::string_view Lexer::skip_braces() {
  if (token_ != "{") fail("'{'");
  const size_t begin = token_begin() + 1;
  size_t depth = 1;
  for (size_t position = begin; position < text_.size();) {
    const char c = text_[position];
    if (c == '/' || c == '"') {
      position = std::max(position + 1, c == '/' ? past_comment(position) : past_string(position));
      continue;
    }
    if (c == '{') ++depth;
    if (c == '}' && --depth == 0) {
      scan_from(position + 1);
      return text_.substr(begin, position - begin);
    }
    ++position;
  }
  throw Error("a '{' is never closed");
}

std::string_view Lexer::skip_statement() {
  const size_t begin = token_begin();
  while (!token_.empty() && token_ != ";") next();
  std::string_view statement = text_.substr(begin, token_begin() - begin);
  next();
  return statement;
}

size_t Lexer::line() const {
  return 1 + std::count(text_.data(), token_.data(), '\n');
}

void Lexer::fail(std::string_view expected) const {
  throw Error("expected " + std::string(expected) + ", but found " +
              (token_.empty() ? "the end" : quoted(token_)));
}

size_t Lexer::past_comment(size_t position) const {
  if (at(position) != '/') return position;
  if (at(position + 1) == '/') return std::min(text_.find('\n', position), text_.size());
  if (at(position + 1) != '*') return position;
  const size_t end = text_.find("*/", position + 2);
  return end == text_.npos ? text_.size() : end + 2;
}

size_t Lexer::past_string(size_t position) const {
  for (++position; position < text_.size() && text_[position] != '"'; ++position) {
    if (text_[position] == '\\') ++position;
  }
  return std::min(position + 1, text_.size());
}

size_t Lexer::past_word(size_t position) const {
  // Directives may touch, as in ".reg.b32", so a dot ends one.
  const bool is_directive = at(position) == '.';
  const bool is_number = is_digit(at(position));
  const bool is_decimal = is_number && !(at(position) == '0' && starts_name(at(position + 1)));
  for (++position;; ++position) {
    const char c = at(position);
    const bool signs_exponent = is_decimal && (c == '+' || c == '-') &&
                                (at(position - 1) == 'e' || at(position - 1) == 'E');
    const bool continues = (starts_name(c) && c != '%') || is_digit(c) || signs_exponent ||
                           (c == '.' && !is_directive);
    if (c == ':' && at(position + 1) == ':') {
      ++position;
    } else if (!continues) {
      return position;
    }
  }
}

void Lexer::scan_from(size_t position) {
  while (position < text_.size()) {
    const size_t after = is_space(text_[position]) ? position + 1 : past_comment(position);
    if (after == position) break;
    position = after;
  }
  const char c = at(position);
  size_t end = position + 1;
  if (c == '"') end = past_string(position);
  if (c == '.' || starts_name(c) || is_digit(c)) end = past_word(position);
  token_ = text_.substr(position, end - position);
}

std::string quoted(std::string_view text) {
  constexpr size_t kLongest = 300;
  std::string line;
  for (char c : text.substr(0, kLongest)) {
    if (!is_space(c)) {
      line += c >= ' ' && c <= '~' ? c : '?';
    } else if (!line.empty() && line.back() != ' ') {
      line += ' ';
    }
  }
  if (line.ends_with(' ')) line.pop_back();
  return '\'' + line + (text.size() > kLongest ? "...'" : "'");
}

}  // namespace sim::ptx
