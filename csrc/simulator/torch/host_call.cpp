#include "simulator/torch/host_call.h"

#include <algorithm>
#include <string_view>

namespace sim::operators {
namespace {

at::ScalarType widened(at::ScalarType type) {
  if (type == at::kComplexHalf) return at::kComplexFloat;
  const bool narrow = type == at::kHalf || type == at::kBFloat16 || c10::isFloat8Type(type);
  return narrow ? at::kFloat : type;
}

bool is_dtype(const c10::Argument& parameter) {
  c10::TypePtr type = parameter.real_type();
  if (const auto optional = type->cast<c10::OptionalType>()) type = optional->getElementType();
  return type->kind() == c10::TypeKind::ScalarTypeType;
}

// The first floating type below single precision among the arguments.
std::optional<at::ScalarType> narrow_type(const Operator& op, const Values& arguments) {
  const auto is_narrow = [](at::ScalarType type) { return widened(type) != type; };
  for (const Tensor& tensor : tensors_in(arguments)) {
    if (tensor.defined() && is_narrow(tensor.scalar_type())) return tensor.scalar_type();
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].isInt() || !is_dtype(op.parameters()[i])) continue;
    if (is_narrow(arguments[i].toScalarType())) return arguments[i].toScalarType();
  }
  return std::nullopt;
}

// Whether CUDA's kernel keeps its intermediate values in float32, where the CPU's kernel for half
// types is much slower, rounds more often, or expects other types.
bool accumulates_in_float(const Operator& op) {
  constexpr std::string_view kWords[] = {"mm",   "mv",      "dot",      "conv",    "norm_", "_norm",
                                         "pool", "softmax", "_foreach", "_fused_", "sampl", "loss"};
  if (op.substitute) return true;
  if (op.handle.hasTag(at::Tag::nondeterministic_seeded)) return false;
  return std::ranges::any_of(kWords, [&](auto word) { return op.name().find(word) != word.npos; });
}

Values call_as_given(const Operator& op, HostCall call) {
  if (!op.substitute) {
    op.handle.callBoxed(call.arguments);
    return std::move(call.arguments);
  }
  const std::vector<Tensor> results = op.substitute({call.arguments, call.places, call.generator});
  auto result = results.begin();
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    if (!op.parameters()[i].is_out()) continue;
    const Tensor& out = call.arguments[i].toTensor();
    deliver(out.numel() == result->numel() ? out : out.resize_(result->sizes()), *result);
    ++result;
  }
  return {results.begin(), results.end()};
}

Values call_in_float(const Operator& op, const HostCall& call, at::ScalarType narrow) {
  HostCall wide = call;
  wide.arguments = map_parts(call.arguments, [](const Tensor& tensor) {
    return tensor.to(widened(tensor.scalar_type()));
  });
  for (size_t i = 0; i < wide.arguments.size(); ++i) {
    c10::IValue& argument = wide.arguments[i];
    if (op.parameters()[i].name() == "half_to_float") argument = false;
    if (argument.isInt() && is_dtype(op.parameters()[i]))
      argument = widened(argument.toScalarType());
  }
  const Values results = call_as_given(op, wide);

  for (size_t i = 0; i < wide.arguments.size(); ++i) {
    if (!op.writes(i)) continue;
    const auto given = tensors_in(call.arguments[i]), written = tensors_in(wide.arguments[i]);
    for (size_t k = 0; k < given.size(); ++k) {
      if (!given[k].defined() || given[k].is_same(written[k])) continue;
      if (given[k].layout() != at::kStrided) {
        given[k].resize_as_sparse_(written[k]).copy_(written[k]);
        continue;
      }
      if (given[k].sizes() != written[k].sizes()) given[k].resize_(written[k].sizes());
      given[k].copy_(written[k]);
    }
  }
  if (!call.places.empty()) return results;
  return map_parts(results, [&](const Tensor& result) {
    if (result.scalar_type() == at::kComplexFloat) return result.to(at::kComplexHalf);
    return result.scalar_type() == at::kFloat ? result.to(c10::toRealValueType(narrow)) : result;
  });
}

}  // namespace

bool Operator::writes(size_t parameter) const {
  const c10::Argument& declared = parameters()[parameter];
  if (declared.alias_info()) return declared.alias_info()->isWrite();
  // The schemas of batch normalization do not admit that it updates these.
  return declared.name() == "running_mean" || declared.name() == "running_var";
}

Values compute(const Operator& op, HostCall call) {
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    c10::IValue& argument = call.arguments[i];
    if (argument.isDevice()) argument = c10::Device(at::kCPU);
    if (op.parameters()[i].name() == "generator") argument = call.generator;
  }
  const std::optional<at::ScalarType> narrow = narrow_type(op, call.arguments);
  if (!narrow) return call_as_given(op, std::move(call));
  if (!accumulates_in_float(op)) {
    try {
      return call_as_given(op, call);
    } catch (const c10::Error&) {
      // The CPU may lack the type. Any other error comes again.
    }
  }
  return call_in_float(op, call, *narrow);
}

}  // namespace sim::operators
