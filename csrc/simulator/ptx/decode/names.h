// What the names in one function mean: registers, variables and labels, by scope.
#pragma once

#include "simulator/ptx/decode/linker.h"

namespace sim::ptx {

class Names {
 public:
  // Lays out the function's frame.
  Names(Linker& linker, const Symbol& symbol, const Body& body, Function& function);

  // A register of 128 bits is this row and the next. Rows are numbered afresh in each function,
  // in the order of their first use, until pack_rows gives them their places.
  std::optional<Operand> find_register(std::string_view name, uint32_t scope, uint32_t bits = 0);
  uint32_t row_count() const { return rows_; }

  // Of a variable or a function.
  Place place(std::string_view name, uint32_t scope);
  // Of a parameter that is passed in a call.
  Slot slot(std::string_view name, uint32_t scope);
  const Label& label(std::string_view name, uint32_t scope);
  uint32_t instruction_at(const Label& label) const { return entry_ + label.statement; }

  Linker& linker;
  const Symbol& symbol;

 private:
  struct Entry {
    const Declaration* declaration = nullptr;
    const Label* label = nullptr;
    uint32_t index = 0;  // a register's once it is used, or a variable's offset
    bool is_kernel_parameter = false;
  };
  struct Table {
    std::unordered_map<std::string_view, Entry> entries;
    std::unordered_map<std::string_view, const Declaration*> ranges;  // by the names' prefix
    uint64_t frame_end = 0;
  };

  Slot declare(const Declaration& declaration, Table& table, Function& function);
  Entry* find(std::string_view name, uint32_t scope);
  std::optional<Operand> find_special(std::string_view name);

  const Body& body_;
  const uint32_t entry_;
  std::vector<Table> tables_;  // one for each scope
  uint32_t rows_ = kFirstRow;
};

}  // namespace sim::ptx
