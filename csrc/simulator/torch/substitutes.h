// Host code for the CUDA operators that have no CPU kernel, or whose CPU kernel gives other
// results beside the main one.
#pragma once

#include <ATen/core/Generator.h>

#include <optional>
#include <string_view>

#include "simulator/torch/tensors.h"

namespace sim::operators {

struct SubstituteCall {
  const Values& arguments;            // with host tensors of at least single precision
  const std::vector<Tensor>& places;  // of the results, as CUDA's kernel has shaped them
  const std::optional<at::Generator>& generator;

  // Undefined for None.
  Tensor operator[](size_t i) const {
    return arguments[i].isNone() ? Tensor() : arguments[i].toTensor();
  }
};

using Substitute = std::vector<Tensor> (*)(const SubstituteCall&);

// Takes a name such as "aten::mm.dtype". Null if there is none.
Substitute find_substitute(std::string_view name);

}  // namespace sim::operators
