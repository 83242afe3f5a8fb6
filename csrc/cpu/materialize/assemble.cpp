#include "cpu/materialize/assemble.h"

#include "cpu/compat/modes.h"
#include "cpu/compat/torch_python.h"
#include "cpu/compat/torch_tensors.h"
#include "cpu/copy/engine.h"
#include "cpu/core/error.h"
#include "cpu/materialize/allocate.h"
#include "cpu/materialize/checked_cast.h"
#include "cpu/materialize/device_copier.h"
#include "cpu/materialize/join.h"
#include "cpu/materialize/materialize.h"
#include "cpu/plan/result.h"
#include "cpu/read/tensor.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <algorithm>

namespace tc {
namespace {

// Addresses in a C-contiguous result whose first axis stack() has moved to `axis`. Offsets are
// counted as if that axis were still first.
class Slots {
 public:
  Slots(const at::Tensor& tensor, const Assembly& assembly, int64_t axis)
      : data_(static_cast<char*>(tensor.mutable_data_ptr())),
        shape_(assembly.shape),
        strides_(moved(c_strides(tensor.sizes(), item_size(assembly.dtype)), axis, 0)) {}

  char* at(int64_t offset) const {
    char* address = data_;
    for (size_t axis = shape_.size(); offset > 0 && axis-- > 0; offset /= shape_[axis]) {
      address += offset % shape_[axis] * strides_[axis];
    }
    return address;
  }

  Dims strides_for(const ForeignView& view) const {
    return Dims(strides_.end() - view.shape.size(), strides_.end());
  }

 private:
  char* data_;
  IntArrayRef shape_;
  Dims strides_;
};

// Python code may have resized or moved a tensor since the scan read it. Its slot in the result has
// the old shape, so copying the tensor now would overrun the slot or its storage.
void check_unchanged(const Assembly& assembly, const Piece& piece) {
  const Source& source = piece.source;
  const IntArrayRef shape = source.view.shape;
  if (still_has_shape(source.origin.get(), shape) && still_has_shape(source.object(), shape) &&
      device_of(source) == source.view.device)
    return;
  Path position;
  int64_t each = count_elements(assembly.shape);
  for (size_t axis = 0; each > 0 && axis + shape.size() < assembly.shape.size(); ++axis) {
    each /= assembly.shape[axis];
    position.indices.push_back(piece.offset / each % assembly.shape[axis]);
  }
  refuse(PyExc_ValueError, position, " changed while it was being converted");
}

ForeignView& view_of(const Assembly& assembly, Piece& piece) {
  check_signals();
  check_unchanged(assembly, piece);
  return as_view(piece.source, assembly.dtype);
}

void write_on_host(const ForeignView& view, const Slots& slots, int64_t offset, ScalarType dtype) {
  copy_on_host(copy_job(view, slots.at(offset), dtype, slots.strides_for(view)));
}

at::Tensor assemble_on_host(Assembly& assembly, c10::Device device, const Request& request) {
  at::Tensor result = assembly.host;
  const bool reorders = result.defined() && assembly.axis != 0;
  if (!result.defined() || reorders) {
    const Dims shape = moved(assembly.shape, 0, assembly.axis);
    result = allocate_staging(shape, assembly.dtype, device, request);
  }
  const Slots slots(result, assembly, assembly.axis);
  if (reorders) write_on_host(owning_view(assembly.host), slots, 0, assembly.dtype);
  for (Piece& piece : assembly.pieces) {
    ForeignView& view = view_of(assembly, piece);
    if (!view.device.is_cpu()) {
      const BelowModes below;
      view = owning_view(copy_foreign(piece.source, view.dtype, c10::kCPU, request));
    }
    write_on_host(view, slots, piece.offset, assembly.dtype);
  }
  return send_to(std::move(result), device);
}

at::Tensor assemble_on_cuda(Assembly& assembly, c10::Device device, const Request& request) {
  const BelowModes below;
  const ScalarType dtype = assembly.dtype;
  // All host data goes up in one transfer.
  for (Piece& piece : assembly.pieces) {
    if (!piece.source.view.device.is_cpu()) continue;
    const ForeignView& view = view_of(assembly, piece);
    if (!assembly.host.defined()) {
      assembly.host = allocate_staging(assembly.shape, dtype, device, request);
    }
    write_on_host(view, Slots(assembly.host, assembly, 0), piece.offset, dtype);
  }
  const at::Tensor uploaded =
      assembly.host.defined() ? send_to(assembly.host, device) : at::Tensor();
  const bool reorders = uploaded.defined() && assembly.axis != 0;
  const at::Tensor result =
      uploaded.defined() && !reorders
          ? uploaded
          : allocate_on(moved(assembly.shape, 0, assembly.axis), dtype, device);

  const Slots slots(result, assembly, assembly.axis);
  DeviceCopier copier(request);
  const auto write = [&](ForeignView& view, int64_t offset) {
    copier.copy_into(view, slots.at(offset), dtype, slots.strides_for(view));
  };
  if (reorders) {
    ForeignView view = owning_view(uploaded);
    write(view, 0);
  }
  for (Piece& piece : assembly.pieces) {
    if (piece.source.view.device.is_cpu()) continue;
    ForeignView& view = view_of(assembly, piece);
    if (view.empty()) continue;
    if (view.device != device) view = owning_view(copier.copy_to(view, dtype, device));
    write(view, piece.offset);
  }
  copier.finish();
  return result;
}

at::Tensor assemble_through_aten(Assembly& assembly, c10::Device device, const Request& request) {
  const ScalarType dtype = assembly.dtype;
  std::vector<at::Tensor> arrays;
  for (Piece& piece : assembly.pieces) {
    Source& source = piece.source;
    arrays.push_back(source.form == Form::Tensor ? unwrap_tensor(source.object())
                                                 : copy_foreign(source, dtype, device, request));
  }
  for (const Piece& piece : assembly.pieces) check_unchanged(assembly, piece);
  for (size_t i = 0; assembly.host.defined() && i < arrays.size(); ++i) {
    // A tracer stores the whole buffer as a constant, gaps included.
    char* gap = Slots(assembly.host, assembly, 0).at(assembly.pieces[i].offset);
    std::fill_n(gap, arrays[i].numel() * item_size(dtype), 0);
  }
  const at::Tensor filler = device.is_meta()          ? allocate_on(assembly.shape, dtype, device)
                            : assembly.host.defined() ? send_to(assembly.host, device)
                                                      : at::Tensor();
  const bool only_rows = std::all_of(arrays.begin(), arrays.end(), [&](const at::Tensor& array) {
    return array.dim() + 1 == static_cast<int64_t>(assembly.shape.size());
  });
  // ATen joins packed tensors only in some layouts, but bytes in all.
  const bool as_bytes =
      is_packed(dtype) && std::none_of(arrays.begin(), arrays.end(), has_gradients);
  const ScalarType joined_as = as_bytes ? ScalarType::Byte : dtype;
  at::Tensor result = run_aten([&] {
    for (at::Tensor& array : arrays) {
      if (as_bytes) array = array.view(ScalarType::Byte);
      if (!request.keep_history) array = array.detach();
      // A tracer has to see the cast, for inputs of other dtypes.
      if (array.scalar_type() != joined_as || array.device() != device || mode_active())
        array = array.to(device, joined_as);
    }
    // at::stack takes no sizes, so a trace of this common case also works for inputs of other
    // sizes.
    if (only_rows && static_cast<int64_t>(arrays.size()) == assembly.shape[0]) {
      return at::stack(arrays, assembly.axis).contiguous();
    }
    std::vector<at::Tensor> parts;
    int64_t position = 0;
    const auto fill_up_to = [&](int64_t end) {
      if (end > position) parts.push_back(filler.view(-1).slice(0, position, end));
    };
    for (size_t i = 0; i < arrays.size(); ++i) {
      fill_up_to(assembly.pieces[i].offset);
      parts.push_back(arrays[i].reshape(-1));
      position = assembly.pieces[i].offset + arrays[i].numel();
    }
    fill_up_to(count_elements(assembly.shape));
    const at::Tensor joined = reshape_temporary(at::cat(parts), assembly.shape);
    return assembly.axis == 0 ? joined : joined.movedim(0, assembly.axis).contiguous();
  });
  if (as_bytes) result = run_aten([&] { return result.view(dtype); });
  return pinned_if_asked(std::move(result), request);
}

}  // namespace

bool still_has_shape(PyObject* object, IntArrayRef shape) {
  if (!is_tensor(object)) return true;
  const at::Tensor& tensor = unwrap_tensor(object);
  if (tensor.sizes() != shape) return false;
  try {
    ForeignView view;
    if (is_plain(tensor) && !mode_active()) view_tensor(tensor, view);
  } catch (const Refusal&) {
    return false;
  }
  return true;
}

c10::Device assembly_device(const Assembly& assembly, const Request& request) {
  c10::Device found = c10::kCPU;
  for (size_t i = 0; !request.device && i < assembly.pieces.size(); ++i) {
    found = common_device(found, device_of(assembly.pieces[i].source));
  }
  return target_device(request, found);
}

void check_assembly(const Assembly& assembly, const Request& request) {
  const c10::Device device = assembly_device(assembly, request);
  int64_t outside_pieces = count_elements(assembly.shape);
  for (const auto& [offset, source] : assembly.pieces) {
    outside_pieces -= count_elements(source.view.shape);
    if (!device.is_meta()) check_cast(source, assembly.dtype);
    if (source.form != Form::Tensor) {
      check_foreign_copy(source.view, device);
    } else if (source.view.device != device) {
      check_transfer(source.view.device, device);
    }
  }
  if (outside_pieces > 0 || assembly.pieces.empty()) check_upload(device);
  needs_restride(request, assembly.shape, c_strides(assembly.shape, 1), 1);
}

at::Tensor assemble(Assembly& assembly, const Request& request) {
  const c10::Device device = assembly_device(assembly, request);
  const auto& pieces = assembly.pieces;
  if (pieces.empty() && assembly.host.defined() && assembly.axis == 0) {
    return send_to(std::move(assembly.host), device);
  }
  for (const Piece& piece : pieces) wait_for_downloads(piece.source, device, request.sync);
  if (assembly.through_aten) return assemble_through_aten(assembly, device, request);
  if (device.is_meta()) {
    return allocate_on(moved(assembly.shape, 0, assembly.axis), assembly.dtype, device);
  }
  const auto on_cuda = [](const Piece& piece) { return device_of(piece.source).is_cuda(); };
  if (!device.is_cuda() || std::none_of(pieces.begin(), pieces.end(), on_cuda)) {
    return assemble_on_host(assembly, device, request);
  }
  const auto is_torch = [](const Piece& piece) { return piece.source.form == Form::Tensor; };
  if (std::ssize(pieces) >= kManyTensors && std::all_of(pieces.begin(), pieces.end(), is_torch) &&
      std::all_of(pieces.begin(), pieces.end(), on_cuda)) {
    return assemble_through_aten(assembly, device, request);
  }
  return lift(assemble_on_cuda(assembly, device, request));
}

}  // namespace tc
