// Puts a kernel over each of torch's CUDA kernels, and chooses the route that its calls take.
#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <set>
#include <string_view>

#include "simulator/driver/host_work.h"
#include "simulator/torch/routes.h"

// torch exports this stub, but does not install its header.
namespace at::native {
using flatten_indices_fn = Tensor (*)(const Tensor&, IntArrayRef);
DECLARE_DISPATCH(flatten_indices_fn, flatten_indices_stub)
}  // namespace at::native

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
                          "_nested_*",
                          "_use_*",
                          "empty*",
                          "is_set_to",
                          "record_stream",
                          "set_"};
// These have one kernel for all devices, which launches without calling another operator.
const Names kSharedKernels = {"_convolution", "convolution", "copy_"};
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

int64_t plain_attention(const Tensor&, const Tensor&, const Tensor&, const std::optional<Tensor>&,
                        double, bool, std::optional<double>, bool) {
  return static_cast<int64_t>(at::SDPBackend::math);
}

Values attention_choice(const DeviceCall&) {
  return {static_cast<int64_t>(at::SDPBackend::math)};
}

// The position of each entry of a COO tensor in its flattened shape.
Tensor flatten_indices(const Tensor& indices, at::IntArrayRef sizes) {
  Tensor flat = indices.select(0, 0).clone(at::MemoryFormat::Contiguous);
  for (int64_t axis = 1; axis < indices.size(0); ++axis) {
    flat.mul_(sizes[axis]).add_(indices.select(0, axis));
  }
  return flat;
}

bool is_view(const c10::FunctionSchema& schema) {
  return std::ranges::any_of(schema.returns(), [](const c10::Argument& result) {
    return result.alias_info() && !result.alias_info()->isWrite();
  });
}

// Null if torch's kernel can run as it is.
Route choose_route(const Operator& op, DispatchKey key) {
  const std::string_view name = std::string_view(op.name()).substr(op.name().find("::") + 2);
  const bool has_kernel = op.handle.hasKernelForDispatchKey(key);
  if (key != DispatchKey::CUDA) {
    if (!has_kernel) return nullptr;
    if (matches(name, kSparseProducts)) return sparse_product;
    if (matches(name, kSparseSums)) return sparse_sum;
    return matches(name, kOtherSparseKernels) ? at_once : nullptr;
  }
  const bool shared =
      matches(name, kSharedKernels) && op.handle.operator_name().overload_name == "";
  if (!(has_kernel || shared) || matches(name, kLeftAlone) || is_view(op.handle.schema())) {
    return nullptr;
  }
  if (matches(name, {"copy_", "resize_"})) return with_real_copies;
  if (matches(name, {"_convolution", "convolution", "convolution_backward"})) return convolution;
  if (name == "_fused_sdp_choice") return attention_choice;
  if (!op.substitute && !op.handle.hasComputedKernelForDispatchKey(DispatchKey::CPU))
    return refused;
  if (matches(name, kWaitingSolvers)) return at_once;
  return matches(name, kClosedSolvers) && !matches(name, kOpenSolvers) ? solver : rehearsed;
}

void override_new_operators();

// Set when torchvision defines an operator. Its kernels follow later, and the dispatcher is locked
// meanwhile, so they are overridden in the next call of any operator.
std::atomic<bool> more_to_override{false};

class Override final : public c10::OperatorKernel {
 public:
  Override(Operator op, DispatchKey key, Route route)
      : op_(std::move(op)), real_(op_.handle.getComputedKernelForDispatchKey(key)), route_(route) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, Values* stack) {
    // An operator that is being rehearsed answers for those that it calls. But an output that
    // grows has to keep the rest of its storage.
    const Rehearsal* rehearsal = Rehearsal::current();
    if (rehearsal && !rehearsal->real_copies && op_.name() != "aten::resize_") {
      return real_.callBoxed(handle, keys, stack);
    }
    if (more_to_override.load() && more_to_override.exchange(false)) override_new_operators();

    const Values arguments = torch::jit::pop(*stack, op_.parameters().size());
    const auto run_real = [&] {
      Values values = arguments;
      real_.callBoxed(handle, keys, &values);
      return values;
    };
    for (c10::IValue& result : route_({op_, arguments, run_real}))
      stack->push_back(std::move(result));
  }

 private:
  const Operator op_;
  const c10::SafeKernelFunction real_;
  const Route route_;
};

// Other libraries' operators are left alone: their kernels may hold PTX, and then really run.
bool is_served(const c10::OperatorName& name) {
  return matches(name.name, {"aten::*", "torchvision::*"});
}

void override_new_operators() {
  static std::mutex mutex;
  // Never destroyed, since queued work refers to the operators until the process ends.
  static auto& registrations = *new std::vector<c10::RegistrationHandleRAII>;
  static auto& seen = *new std::set<std::string>;
  const std::lock_guard lock(mutex);
  const Silence silence;  // torch warns of a kernel that replaces another
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto handle = is_served(name) ? dispatcher.findSchema(name) : std::nullopt;
    const std::string full_name = c10::toString(name);
    if (!handle || !seen.insert(full_name).second) continue;
    const Operator op{*handle, find_substitute(full_name)};
    for (const auto key :
         {DispatchKey::CUDA, DispatchKey::SparseCUDA, DispatchKey::SparseCsrCUDA}) {
      const Route route = choose_route(op, key);
      if (!route) continue;
      auto kernel =
          c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<Override>(op, key, route));
      registrations.push_back(dispatcher.registerImpl(name, key, std::move(kernel), std::nullopt,
                                                      nullptr, "the CUDA simulator"));
    }
  }
}

struct Listener final : c10::OpRegistrationListener {
  void onOperatorRegistered(const c10::OperatorHandle& op) override {
    if (op.operator_name().name.starts_with("torchvision::")) more_to_override = true;
  }
  void onOperatorDeregistered(const c10::OperatorHandle&) override {}
};

}  // namespace
}  // namespace sim::operators

// The driver calls this once, after libtorch_cuda has registered its kernels.
extern "C" [[gnu::visibility("default")]] void sim_override_operators() {
  using namespace sim::operators;
  // Without cuDNN and the fused kernels of attention, torch builds their results from operators
  // that the CPU has too.
  at::globalContext().setUserEnabledCuDNN(false);
  at::native::_fused_sdp_choice_stub.set_cuda_dispatch_ptr(plain_attention);
  // The checks of sparse tensors reach this kernel without passing through an operator.
  at::native::flatten_indices_stub.set_cuda_dispatch_ptr(flatten_indices);
  override_new_operators();
  new auto(c10::Dispatcher::singleton().addRegistrationListener(std::make_unique<Listener>()));
}
