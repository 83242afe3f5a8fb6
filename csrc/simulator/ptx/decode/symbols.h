// Links a module's units by name, and gives their variables memory.
#pragma once

#include <unordered_map>

#include "simulator/ptx/text/unit.h"

namespace sim::ptx {

struct Symbol {
  const Definition* definition;
  uint32_t unit;
};

class Symbols {
 public:
  Symbols(std::vector<std::string> texts, Memory& memory);
  Symbols(const Symbols&) = delete;
  ~Symbols();

  const std::vector<Symbol>& all() const { return symbols_; }
  const Unit& unit(uint32_t index) const { return units_[index]; }
  // What a name means in one unit, or to the host. Null if nothing.
  const Symbol* find(std::string_view name, uint32_t unit) const;
  const Symbol* find(std::string_view name) const;

  // In global or constant memory. It is allocated and initialised when it is first asked for.
  Variable variable(const Declaration& declaration, uint32_t unit);
  // Of a function or of such a variable, as a kernel sees it.
  uint64_t address(const Symbol& symbol);
  uint64_t address(const Declaration& declaration, uint32_t unit);

 private:
  using Names = std::unordered_map<std::string_view, uint32_t>;
  struct Fresh {
    Declaration declaration;
    uint32_t unit;
    Variable variable;
  };

  void define(std::string_view name, uint32_t index);
  void initialise_fresh();
  void initialise(Fresh fresh);
  void fill(const Fresh& fresh, const Expression& value, size_t axis, char* bytes, uint64_t size);
  uint64_t evaluate(const Expression& value, const Type& type, uint32_t unit);

  std::vector<std::string> texts_;
  Memory& memory_;
  std::vector<Unit> units_;
  std::vector<Symbol> symbols_;
  std::vector<Names> internal_;  // of each unit
  Names exported_;
  // By the place of the name in the text, since a function may declare variables too.
  std::unordered_map<const char*, Variable> variables_;
  std::vector<Fresh> fresh_;  // allocated, and being initialised
};

}  // namespace sim::ptx
