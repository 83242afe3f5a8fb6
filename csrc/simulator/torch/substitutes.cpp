#include "simulator/torch/substitutes.h"

#include <ATen/ops/_embedding_bag.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/native_batch_norm.h>
#include <ATen/ops/searchsorted.h>
#include <c10/util/accumulate.h>

#include <map>

namespace sim::operators {
namespace {

using Call = SubstituteCall;
using Results = std::vector<Tensor>;

Tensor plus(const Tensor& tensor, const Tensor& optional) {
  return optional.defined() ? tensor.add(optional) : tensor;
}

Tensor one_minus(const Tensor& tensor) {
  return tensor.neg().add_(1);
}

// The derivatives of the two activations, from their outputs.
Tensor sigmoid_slope(const Tensor& output) {
  return output.mul(one_minus(output));
}
Tensor tanh_slope(const Tensor& output) {
  return one_minus(output.square());
}

// The CPU's kernel would draw from the CPU's default generator.
Results dropout(const Call& call, double kept) {
  const Tensor mask =
      call[0].new_empty(call[0].sizes(), at::kBool).bernoulli_(kept, call.generator);
  return {call[0].mul(mask).mul_(kept == 0 ? 0 : 1 / kept), mask};
}

Results native_dropout(const Call& call) {
  const bool training = call.arguments[2].toOptional<bool>().value_or(true);
  return dropout(call, training ? 1 - call.arguments[1].toDouble() : 1);
}

// Outside of training, only CUDA's kernel returns the statistics that it has used.
Results batch_norm(const Call& call) {
  const bool training = call.arguments[5].toBool();
  const double momentum = call.arguments[6].toDouble(), epsilon = call.arguments[7].toDouble();
  const auto [output, mean, inverse_deviation] = at::native_batch_norm(
      call[0], call[1], call[2], call[3], call[4], training, momentum, epsilon);
  if (training) return {output, mean, inverse_deviation};
  return {output, call[3], call[4].add(epsilon).rsqrt_()};
}

Results rms_norm_backward(const Call& call) {
  const Tensor gradient = call[0], weight = call[4];
  const int64_t rows = call[3].numel();
  const int64_t width = c10::multiply_integers(call.arguments[2].toIntVector());
  const Tensor scale = call[3].reshape({rows, 1}), by_row = gradient.reshape({rows, width});
  const Tensor normalized = call[1].reshape({rows, width}).mul(scale);
  const Tensor weighted = weight.defined() ? by_row.mul(weight.flatten()) : by_row;
  const Tensor along = weighted.mul(normalized).mean(1, true);
  return {weighted.sub(normalized.mul(along)).mul_(scale), by_row.mul(normalized).sum(0)};
}

// The CPU's kernel leaves out the bag of each index and the sizes of the bags where it can.
Results embedding_bag(const Call& call) {
  const Values& given = call.arguments;
  const Tensor indices = call[1], offsets = call[2];
  const int64_t padding = given[8].toInt();
  const auto results =
      at::_embedding_bag(call[0], indices, offsets, given[3].toBool(), given[4].toInt(),
                         given[5].toBool(), call[6], given[7].toBool(), padding);
  const Tensor positions = at::arange(indices.numel(), offsets.options());
  const Tensor bags = at::searchsorted(offsets.contiguous(), positions, false, true).sub_(1);
  const Tensor sizes = bags.new_zeros(offsets.numel());
  sizes.index_add_(0, bags, indices.ne(padding).to(at::kLong));
  return {std::get<0>(results), bags, sizes.slice(0, 0, call.places[2].numel()),
          std::get<3>(results)};
}

// The workspace is the four gates after their activations.
Results lstm_cell(const Call& call) {
  const auto sums = plus(plus(call[0].add(call[1]), call[3]), call[4]).chunk(4, 1);
  const Tensor admit = sums[0].sigmoid(), keep = sums[1].sigmoid(), candidate = sums[2].tanh(),
               emit = sums[3].sigmoid();
  const Tensor cell = keep.mul(call[2]).addcmul_(admit, candidate);
  return {emit.mul(cell.tanh()), cell, at::cat({admit, keep, candidate, emit}, 1)};
}

Results lstm_cell_backward(const Call& call) {
  const auto gates = call[4].chunk(4, 1);
  const Tensor &admit = gates[0], &keep = gates[1], &candidate = gates[2], &emit = gates[3];
  const Tensor squashed = call[3].tanh();
  const Tensor of_hidden = plus(squashed.new_zeros(squashed.sizes()), call[0]);
  const Tensor of_cell = plus(of_hidden.mul(emit).mul_(tanh_slope(squashed)), call[1]);
  const Tensor of_gates = at::cat({of_cell.mul(candidate).mul_(sigmoid_slope(admit)),
                                   of_cell.mul(call[2]).mul_(sigmoid_slope(keep)),
                                   of_cell.mul(admit).mul_(tanh_slope(candidate)),
                                   of_hidden.mul(squashed).mul_(sigmoid_slope(emit))},
                                  1);
  return {of_gates, of_cell.mul(keep), of_gates.sum(0)};
}

// The workspace is the three gates, the old state, and the old state's term of the candidate.
Results gru_cell(const Call& call) {
  const auto input = plus(call[0], call[3]).chunk(3, 1),
             hidden = plus(call[1], call[4]).chunk(3, 1);
  const Tensor reset = input[0].add(hidden[0]).sigmoid_(),
               keep = input[1].add(hidden[1]).sigmoid_();
  const Tensor candidate = input[2].addcmul(reset, hidden[2]).tanh_();
  return {candidate.lerp(call[2], keep), at::cat({reset, keep, candidate, call[2], hidden[2]}, 1)};
}

Results gru_cell_backward(const Call& call) {
  const Tensor gradient = call[0];
  const auto saved = call[1].chunk(5, 1);
  const Tensor &reset = saved[0], &keep = saved[1], &candidate = saved[2];
  const Tensor of_candidate = gradient.mul(one_minus(keep)).mul_(tanh_slope(candidate));
  const Tensor of_keep = gradient.mul(saved[3].sub(candidate)).mul_(sigmoid_slope(keep));
  const Tensor of_reset = of_candidate.mul(saved[4]).mul_(sigmoid_slope(reset));
  const Tensor of_input = at::cat({of_reset, of_keep, of_candidate}, 1);
  const Tensor of_hidden = at::cat({of_reset, of_keep, of_candidate.mul(reset)}, 1);
  return {of_input, of_hidden, gradient.mul(keep), of_input.sum(0), of_hidden.sum(0)};
}

// The CPU's kernel reads a buffer that CUDA's forward kernel does not fill.
Results log_sigmoid_backward(const Call& call) {
  return {call[1].neg().sigmoid_().mul(call[0])};
}

// Only CUDA's kernel takes integers.
Results histogram(const Call& call) {
  const Values& given = call.arguments;
  const Tensor values = call[0].is_floating_point() ? call[0] : call[0].to(at::kDouble);
  return {values.histc(given[1].toInt(), given[2].toScalar(), given[3].toScalar())
              .to(call[0].scalar_type())};
}

// Only CUDA's kernel takes complex numbers.
Results sum_without_nans(const Call& call) {
  const Values& given = call.arguments;
  const auto axes = given[1].isNone() ? std::vector<int64_t>() : given[1].toIntVector();
  const Tensor values = call[0].masked_fill(call[0].isnan(), 0);
  return {values.sum(axes, given[2].toBool(), given[3].toOptional<at::ScalarType>())};
}

// The products with an `out_dtype`.
Results product(const Call& call) {
  return {call[0].matmul(call[1])};
}

Results scaled_product(const Call& call) {
  const at::Scalar beta = call.arguments[4].toScalar(), alpha = call.arguments[5].toScalar();
  return {call[1].dim() == 2 ? call[0].addmm(call[1], call[2], beta, alpha)
                             : call[0].baddbmm(call[1], call[2], beta, alpha)};
}

}  // namespace

Substitute find_substitute(std::string_view name) {
  static const std::map<std::string_view, Substitute> substitutes = {
      {"aten::_embedding_bag", embedding_bag},
      {"aten::_embedding_bag_forward_only", embedding_bag},
      {"aten::_fused_dropout", [](const Call& c) { return dropout(c, c.arguments[1].toDouble()); }},
      {"aten::_fused_rms_norm_backward", rms_norm_backward},
      {"aten::_masked_scale",
       [](const Call& c) { return Results{c[0].mul(c[1]).mul_(c.arguments[2].toDouble())}; }},
      {"aten::_native_batch_norm_legit", batch_norm},
      {"aten::_native_batch_norm_legit.out", batch_norm},
      {"aten::_thnn_fused_gru_cell", gru_cell},
      {"aten::_thnn_fused_gru_cell_backward", gru_cell_backward},
      {"aten::_thnn_fused_lstm_cell", lstm_cell},
      {"aten::_thnn_fused_lstm_cell_backward_impl", lstm_cell_backward},
      {"aten::addmm.dtype", scaled_product},
      {"aten::addmm.dtype_out", scaled_product},
      {"aten::baddbmm.dtype", scaled_product},
      {"aten::baddbmm.dtype_out", scaled_product},
      {"aten::bmm.dtype", product},
      {"aten::bmm.dtype_out", product},
      {"aten::histc", histogram},
      {"aten::histc.out", histogram},
      {"aten::log_sigmoid_backward", log_sigmoid_backward},
      {"aten::log_sigmoid_backward.grad_input", log_sigmoid_backward},
      {"aten::mm.dtype", product},
      {"aten::mm.dtype_out", product},
      {"aten::nansum", sum_without_nans},
      {"aten::nansum.out", sum_without_nans},
      {"aten::native_batch_norm", batch_norm},
      {"aten::native_batch_norm.out", batch_norm},
      {"aten::native_dropout", native_dropout},
  };
  const auto found = substitutes.find(name);
  return found == substitutes.end() ? nullptr : found->second;
}

}  // namespace sim::operators
