#include "simulator/ptx/decode/linker.h"
#include "simulator/ptx/text/device_runtime.h"

namespace sim::ptx {

struct Module::Contents {
  Contents(std::vector<std::string> units, Memory& memory) : symbols(std::move(units), memory) {}

  Symbols symbols;
  std::unordered_map<const Symbol*, Kernel> kernels;
};

Module::Module(std::vector<std::string> units, Memory& memory)
    : contents_(std::make_unique<Contents>(with_device_runtime(std::move(units)), memory)) {}

Module::~Module() = default;

std::vector<std::string> Module::kernel_names() const {
  std::vector<std::string> names;
  for (const Symbol& symbol : contents_->symbols.all()) {
    const Definition& definition = *symbol.definition;
    const bool is_chosen = contents_->symbols.find(definition.name) == &symbol;
    if (definition.kind == Definition::Kernel && is_chosen) names.emplace_back(definition.name);
  }
  return names;
}

const Kernel* Module::kernel(std::string_view name) {
  const Symbol* symbol = contents_->symbols.find(name);
  if (!symbol || symbol->definition->kind != Definition::Kernel) return nullptr;
  auto& kernels = contents_->kernels;
  if (!kernels.contains(symbol)) kernels.emplace(symbol, Linker(contents_->symbols).link(*symbol));
  return &kernels.at(symbol);
}

std::optional<Variable> Module::variable(std::string_view name) {
  const Symbol* symbol = contents_->symbols.find(name);
  if (!symbol || symbol->definition->kind != Definition::Variable) return std::nullopt;
  const Declaration& variable = symbol->definition->variable;
  if (variable.space != Space::Global && variable.space != Space::Constant) return std::nullopt;
  return contents_->symbols.variable(variable, symbol->unit);
}

}  // namespace sim::ptx
