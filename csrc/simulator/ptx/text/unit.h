// The index of one translation unit: what it defines, with the functions' bodies left as text.
#pragma once

#include "simulator/ptx/ptx.h"
#include "simulator/ptx/text/syntax.h"

namespace sim::ptx {

enum class Linkage : uint8_t { Internal, Visible, Weak, External };

struct Definition {
  enum Kind : uint8_t { Variable, Function, Kernel };

  Kind kind = Variable;
  Linkage linkage = Linkage::Internal;
  std::string_view name;
  Declaration variable;

  std::vector<Declaration> results, parameters;
  std::string_view body;
  uint64_t max_threads = 1024;
  std::optional<Dim3> required_block;
};

struct Alias {
  std::string_view name, function;
};

struct Unit {
  int target = 0;
  // Without what another unit has to define. Dynamic shared memory is here, as External.
  std::vector<Definition> definitions;
  std::vector<Alias> aliases;
};

Unit index_unit(std::string_view text);

}  // namespace sim::ptx
