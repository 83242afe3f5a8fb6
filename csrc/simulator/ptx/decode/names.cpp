#include "simulator/ptx/decode/names.h"

#include <charconv>

#include "simulator/ptx/addresses.h"
#include "simulator/ptx/run/special_registers.h"

namespace sim::ptx {

Names::Names(Linker& linker, const Symbol& symbol, const Body& body, Function& function)
    : linker(linker),
      symbol(symbol),
      body_(body),
      entry_(function.entry),
      tables_(body.scopes.size()) {
  const Definition& definition = *symbol.definition;
  if (definition.kind == Definition::Kernel) {
    const std::vector<Parameter> layout = lay_out_parameters(definition);
    for (size_t i = 0; i < layout.size(); ++i) {
      const Declaration& parameter = definition.parameters[i];
      tables_[0].entries[parameter.name] = {&parameter, nullptr, layout[i].offset, true};
    }
  } else {
    for (const Declaration& parameter : definition.parameters) {
      function.parameters.push_back(declare(parameter, tables_[0], function));
    }
    for (const Declaration& result : definition.results) {
      function.results.push_back(declare(result, tables_[0], function));
    }
  }
  for (size_t i = 0; i < tables_.size(); ++i) {
    // Scopes that lie side by side, as those of two calls do, share their part of the frame.
    const Scope& scope = body.scopes[i];
    tables_[i].frame_end = tables_[scope.parent].frame_end;
    for (const Declaration& declaration : scope.declarations) {
      declare(declaration, tables_[i], function);
    }
    for (const Label& label : scope.labels) tables_[i].entries[label.name].label = &label;
  }
}

Slot Names::declare(const Declaration& declaration, Table& table, Function& function) {
  if (declaration.range) {
    table.ranges[declaration.name] = &declaration;
    return {};
  }
  Entry& entry = table.entries[declaration.name] = {&declaration};
  if (declaration.space != Space::Local && declaration.space != Space::Parameter) return {};
  // A frame that is too large faults when it is entered, and until then has to fit in 32 bits.
  constexpr uint64_t kTooLarge = 2 * kLargestStack;
  entry.index = std::min(align_up(table.frame_end, declaration.alignment), kTooLarge);
  table.frame_end = std::min(entry.index + declaration.size, kTooLarge);
  function.frame_bytes = std::max<uint32_t>(function.frame_bytes, table.frame_end);
  function.frame_alignment = std::max<uint32_t>(function.frame_alignment, declaration.alignment);
  return {entry.index, uint32_t(table.frame_end - entry.index)};
}

Names::Entry* Names::find(std::string_view name, uint32_t scope) {
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  uint64_t number = ~uint64_t{0};
  std::from_chars(name.begin() + digits, name.end(), number);
  for (;; scope = body_.scopes[scope].parent) {
    Table& table = tables_[scope];
    if (auto entry = table.entries.find(name); entry != table.entries.end()) return &entry->second;
    const auto range = table.ranges.find(name.substr(0, digits));
    if (range != table.ranges.end() && number < range->second->range &&
        range->second->space == Space::Register) {
      return &(table.entries[name] = {range->second});
    }
    if (scope == 0) return nullptr;
  }
}

std::optional<Operand> Names::find_special(std::string_view name) {
  const uint32_t row = find_special_row(name);
  if (!row) return std::nullopt;
  std::vector<uint32_t>& used = linker.program->special_rows;
  if (std::ranges::find(used, row) == used.end()) used.push_back(row);
  return Operand{.index = row};
}

std::optional<Operand> Names::find_register(std::string_view name, uint32_t scope, uint32_t bits) {
  Entry* entry = find(name, scope);
  if (!entry) return bits > 64 ? std::nullopt : find_special(name);
  const Declaration* declaration = entry->declaration;
  if (!declaration || declaration->space != Space::Register || entry->is_kernel_parameter) {
    return std::nullopt;
  }
  if (!declaration->extents.empty()) throw Error("vector registers are not simulated");
  if ((declaration->type->bits > 64) != (bits > 64)) {
    throw Error("the register " + quoted(name) + " has the wrong size");
  }
  const bool is_predicate = declaration->type->kind == Type::Predicate;
  if (!entry->index) {
    uint32_t& count = is_predicate ? linker.program->predicates : rows_;
    entry->index = count;
    count += bits > 64 ? 2 : 1;
  }
  return Operand{.index = entry->index, .is_predicate = is_predicate};
}

Place Names::place(std::string_view name, uint32_t scope) {
  if (const Entry* entry = find(name, scope); entry && entry->declaration) {
    const Space space = entry->declaration->space;
    if (entry->is_kernel_parameter) {
      return {linker.constant(window_of(Space::Parameter)), entry->index, Space::Parameter};
    }
    if (space == Space::Local || space == Space::Parameter) {
      return {{.index = kFrameRow}, entry->index, Space::Local};
    }
    return linker.place_of_variable(*entry->declaration, symbol.unit, false);
  }
  const Symbol* found = linker.symbols.find(name, symbol.unit);
  if (!found) throw Error(quoted(name) + " is not defined, or not simulated");
  const Definition& definition = *found->definition;
  if (definition.kind != Definition::Variable) {
    return {linker.constant(linker.symbols.address(*found)), 0, Space::Global};
  }
  const bool is_external = definition.linkage == Linkage::External;
  return linker.place_of_variable(definition.variable, found->unit, is_external);
}

Slot Names::slot(std::string_view name, uint32_t scope) {
  const Entry* entry = find(name, scope);
  if (!entry || !entry->declaration || entry->declaration->space != Space::Parameter ||
      entry->is_kernel_parameter) {
    throw Error("a call that passes anything but .param variables is not simulated");
  }
  return {entry->index, uint32_t(std::min<uint64_t>(entry->declaration->size, kLargestStack))};
}

const Label& Names::label(std::string_view name, uint32_t scope) {
  const Entry* entry = find(name, scope);
  if (!entry || !entry->label) throw Error(quoted(name) + " is not a label");
  return *entry->label;
}

}  // namespace sim::ptx
