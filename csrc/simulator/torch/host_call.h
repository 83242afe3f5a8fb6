// Computes a CUDA operator's values with the CPU's kernels.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "simulator/torch/substitutes.h"
#include "simulator/torch/tensors.h"

namespace sim::operators {

struct Operator {
  c10::OperatorHandle handle;
  Substitute substitute;  // or null, if the CPU's kernel serves

  const std::string& name() const { return handle.operator_name().name; }
  const std::vector<c10::Argument>& parameters() const { return handle.schema().arguments(); }
  bool writes(size_t parameter) const;
};

// Drops this thread's warnings while it exists.
class Silence : c10::WarningHandler {
  void process(const c10::Warning&) override {}
  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

// Queued work runs on whichever thread waits for it. This hides that thread's autograd, autocast,
// profiler and Python modes, which would change the values or need the GIL.
class PlainThread {
  c10::InferenceMode inference_;
  c10::impl::ForceDispatchKeyGuard keys_{
      c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
      c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView};
  at::DisableRecordFunctionGuard no_profiler_;
  Silence silence_;
};

struct HostCall {
  Values arguments;  // with host tensors
  // Where the results will go, if that is known. Each result is then left in the precision that it
  // was computed in, since CUDA's kernels give float32 statistics of half inputs.
  std::vector<Tensor> places = {};
  std::optional<at::Generator> generator = {};
};

// Returns the results, and has written the arguments that the operator writes. It needs a
// PlainThread.
Values compute(const Operator& op, HostCall call);

}  // namespace sim::operators
