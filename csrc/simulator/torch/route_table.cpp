// Which route each of torch's operators takes.
#include <ATen/Context.h>
#include <ATen/SDPBackend.h>

#include <algorithm>
#include <string_view>

#include "simulator/torch/routes.h"

namespace sim::operators {
namespace {

using c10::DispatchKey;
using Names = std::initializer_list<std::string_view>;

// A pattern that ends in * stands for every name that starts so.
bool matches(std::string_view name, Names patterns) {
  return std::ranges::any_of(patterns, [&](std::string_view pattern) {
    if (!pattern.ends_with('*')) return name == pattern;
    return name.starts_with(pattern.substr(0, pattern.size() - 1));
  });
}

// These launch nothing of their own.
const Names kLeftAlone = {"_efficientzerotensor",
                          "_local_scalar_dense",
                          "_nested_compute_*",
                          "_use_*",
                          "empty*",
                          "is_set_to",
                          "record_stream",
                          "set_"};
// These have one kernel for all devices, which launches without calling another operator.
const Names kSharedKernels = {"_convolution", "convolution", "copy_", "ldexp*", "mode"};
// These call cuSOLVER, MAGMA or cuFFT.
const Names kClosedSolvers = {
    "_cholesky_solve_helper", "_fft_*", "_linalg_*", "cholesky*", "geqrf", "linalg_*", "ormqr",
    "triangular_solve"};
const Names kOpenSolvers = {"linalg__powsum", "linalg_cross", "linalg_matrix_exp",
                            "linalg_vector_norm"};
// These read the solver's status on the host.
const Names kWaitingSolvers = {"_linalg_eig*",        "_linalg_svd", "cholesky",
                               "cholesky_inverse",    "linalg_eig*", "linalg_lstsq",
                               "linalg_matrix_sqrth", "linalg_polar"};
// The other sparse kernels are made of strided operators.
const Names kSparseProducts = {"addmm", "addmm_", "addmv", "baddbmm", "bmm", "mm", "mv"};
const Names kSparseSums = {"add", "add_"};
const Names kOtherSparseKernels = {"_coalesce",
                                   "_sparse_csr_*",
                                   "_sparse_log_softmax*",
                                   "_sparse_mask_projection",
                                   "_sparse_softmax*",
                                   "_sparse_sparse_matmul",
                                   "_sparse_sum_backward",
                                   "_spsolve",
                                   "hspmm",
                                   "index_select",
                                   "mul",
                                   "mul_",
                                   "sparse_mask",
                                   "sparse_sampled_addmm",
                                   "sspaddmm",
                                   "triangular_solve"};
// So are the other kernels of nested tensors.
const Names kNestedKernels = {
    "_transform_bias_rescale_qkv", "add", "add_", "bmm", "mul", "mul_", "to_padded_tensor"};
// These would hand a layout to attention that only its fused kernels take.
const Names kNestedAttention = {"_native_multi_head_attention", "_transformer_encoder_layer_fwd"};

Values convolution(const DeviceCall& call) {
  return at::globalContext().userEnabledCuDNN() ? shaped_on_host(call) : rehearsed(call);
}

Values solver(const DeviceCall& call) {
  const auto& schema = call.op.handle.schema();
  const std::optional<int> checks = schema.argumentIndexWithName("check_errors");
  if (checks && call.arguments[*checks].toBool()) return at_once(call);
  // The host would widen a half type, for which torch has no solver.
  for (const Tensor& tensor : tensors_in(call.arguments)) {
    if (!tensor.defined() || call.op.name().starts_with("aten::_fft_")) continue;
    TORCH_CHECK_NOT_IMPLEMENTED(!c10::isReducedFloatingType(tensor.scalar_type()), call.op.name(),
                                " is not implemented for ", tensor.scalar_type());
  }
  return shaped_on_host(call);
}

size_t count_layout(const DeviceCall& call, c10::Layout layout) {
  return std::ranges::count_if(tensors_in(call.arguments),
                               [&](const Tensor& tensor) { return tensor.layout() == layout; });
}

// With one sparse operand the result is strided, so its size does not depend on the values.
Values sparse_product(const DeviceCall& call) {
  const size_t sparse = tensors_in(call.arguments).size() - count_layout(call, at::kStrided);
  return sparse == 1 ? shaped_on_host(call) : at_once(call);
}

// The sum of two COO tensors only joins their entries.
Values sparse_sum(const DeviceCall& call) {
  const bool all_coo = count_layout(call, at::kSparse) == tensors_in(call.arguments).size();
  return all_coo ? call.run_real() : sparse_product(call);
}

Values call_other(const char* name, Values arguments) {
  c10::Dispatcher::singleton().findSchemaOrThrow(name, "").callBoxed(arguments);
  return arguments;
}

// For a program that switches cuDNN back on.
Values cudnn_batch_norm(const DeviceCall& call) {
  Values results = call_other("aten::native_batch_norm", call.arguments);
  results.emplace_back(results[0].toTensor().new_empty(0, at::kByte));  // cuDNN's reserve space
  return results;
}

Values cudnn_batch_norm_backward(const DeviceCall& call) {
  const Values& given = call.arguments;
  return call_other("aten::native_batch_norm_backward",
                    {given[1], given[0], given[2], given[3], given[4], given[5], given[6], true,
                     given[7], c10::List<bool>{true, true, true}});
}

Values attention_choice(const DeviceCall&) {
  return {static_cast<int64_t>(at::SDPBackend::math)};
}

bool is_view(const c10::FunctionSchema& schema) {
  return std::ranges::any_of(schema.returns(), [](const c10::Argument& result) {
    return result.alias_info() && !result.alias_info()->isWrite();
  });
}

}  // namespace

Route choose_route(const Operator& op, DispatchKey key) {
  const std::string_view name = std::string_view(op.name()).substr(op.name().find("::") + 2);
  const bool has_kernel = op.handle.hasKernelForDispatchKey(key);
  if (key != DispatchKey::CUDA) {
    if (!has_kernel) return nullptr;
    if (key == DispatchKey::NestedTensorCUDA) {
      if (name.starts_with("_scaled_dot_product")) return refused;
      if (matches(name, kNestedAttention)) return shaped_on_host;
      return matches(name, kNestedKernels) ? rehearsed : nullptr;
    }
    if (matches(name, kSparseProducts)) return sparse_product;
    if (matches(name, kSparseSums)) return sparse_sum;
    return matches(name, kOtherSparseKernels) ? at_once : nullptr;
  }
  const bool is_default = op.handle.operator_name().overload_name.empty();
  const bool shared = matches(name, kSharedKernels) &&
                      op.handle.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd);
  if (!(has_kernel || shared) || matches(name, kLeftAlone) || is_view(op.handle.schema())) {
    return nullptr;
  }
  if (matches(name, {"copy_", "resize_"})) return with_real_copies;
  if (matches(name, {"_convolution", "convolution", "convolution_backward"})) return convolution;
  if (name == "cudnn_batch_norm" && is_default) return cudnn_batch_norm;
  if (name == "cudnn_batch_norm_backward" && is_default) return cudnn_batch_norm_backward;
  if (name == "_fused_sdp_choice") return attention_choice;
  if (!op.substitute && !op.handle.hasComputedKernelForDispatchKey(DispatchKey::CPU))
    return refused;
  if (matches(name, kWaitingSolvers)) return at_once;
  return matches(name, kClosedSolvers) && !matches(name, kOpenSolvers) ? solver : rehearsed;
}

}  // namespace sim::operators
