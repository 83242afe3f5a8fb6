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
  if (op.name().starts_with("aten::_scaled_mm")) return false;  // it takes nothing but float8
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

Values call_widened(const Operator& op, const HostCall& call, at::ScalarType narrow) {
  HostCall wide = call;
  wide.arguments = map_parts(call.arguments, [&](const Tensor& tensor) {
    const at::ScalarType type = tensor.scalar_type();
    return tensor.to(type == at::kBool && narrow == at::kBool ? at::kLong : widened(type));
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
  if (!call.places.empty() || narrow == at::kBool) return results;
  return map_parts(results, [&](const Tensor& result) {
    if (result.scalar_type() == at::kComplexFloat) return result.to(at::kComplexHalf);
    return result.scalar_type() == at::kFloat ? result.to(c10::toRealValueType(narrow)) : result;
  });
}

// A GPU gives any value for an integer that is divided by zero, where the CPU's kernels raise.
void replace_zero_divisors(const Operator& op, Values& arguments) {
  constexpr std::string_view kDivisions[] = {"aten::floor_divide", "aten::fmod", "aten::remainder"};
  const std::optional<int> mode = op.handle.schema().argumentIndexWithName("rounding_mode");
  const bool rounds =
      (mode && !arguments[*mode].isNone()) ||
      std::ranges::any_of(kDivisions, [&](auto name) { return op.name().starts_with(name); });
  const auto is_whole = [](const c10::IValue& value) {
    return value.isInt() ||
           (value.isTensor() && c10::isIntegralType(value.toTensor().scalar_type(), true));
  };
  if (!rounds || !is_whole(arguments[0]) || !is_whole(arguments[1]) || !arguments[1].isTensor())
    return;
  const Tensor divisor = arguments[1].toTensor();
  if (divisor.eq(0).any().item<bool>()) arguments[1] = divisor.masked_fill(divisor.eq(0), 1);
}

Values call_in_any_type(const Operator& op, const HostCall& call) {
  const std::optional<at::ScalarType> narrow = narrow_type(op, call.arguments);
  if (narrow && accumulates_in_float(op)) return call_widened(op, call, *narrow);
  try {
    return call_as_given(op, call);
  } catch (const c10::Error& error) {
    // The CPU may lack the type. Any other error comes again.
    const bool lacks_bool = error.msg().find("not implemented for 'Bool'") != std::string::npos;
    if (!narrow && !lacks_bool) throw;
  }
  return call_widened(op, call, narrow.value_or(at::kBool));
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
  replace_zero_divisors(op, call.arguments);
  try {
    return call_in_any_type(op, call);
  } catch (const c10::Error& error) {
    TORCH_CHECK_NOT_IMPLEMENTED(error.msg().find("not implemented") == std::string::npos,
                                error.msg(), " (the simulator computes ", op.name(),
                                " with the CPU's kernel, so this case is not simulated)");
    throw;
  }
}

}  // namespace sim::operators
