#include "cpu/materialize/assemble.h"

#include "cpu/copy/engine.h"
#include "cpu/core/error.h"
#include "cpu/core/modes.h"
#include "cpu/core/torch_python.h"
#include "cpu/materialize/allocate.h"
#include "cpu/materialize/device_reader.h"
#include "cpu/materialize/materialize.h"
#include "cpu/read/tensor.h"

#include <ATen/ops/_unsafe_view.h>
#include <ATen/ops/cat.h>

#include <algorithm>

namespace tc {
namespace {

c10::Device device_of(const Source& source) {
  return source.form == Form::Tensor ? unwrap_tensor(source.object()).device() : source.view.device;
}

// A C-contiguous tensor whose first axis has gone to `axis`, addressed as before that move.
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

ForeignView held_view(const at::Tensor& tensor) {
  ForeignView view;
  view_tensor(tensor, view);
  view.owner = Owner::of(std::make_unique<at::Tensor>(tensor));
  return view;
}

ForeignView& view_of(Source& source) {
  if (source.form == Form::Tensor) source.view = held_view(unwrap_tensor(source.object()));
  return source.view;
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
  if (reorders) write_on_host(held_view(assembly.host), slots, 0, assembly.dtype);
  for (Piece& piece : assembly.pieces) {
    ForeignView& view = view_of(piece.source);
    if (!view.device.is_cpu()) {
      const BelowModes below;
      view = held_view(materialize_view(view, {view.dtype, c10::kCPU, Why::Device}, request));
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
    const ForeignView& view = view_of(piece.source);
    if (!view.device.is_cpu()) continue;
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
  DeviceReader reader(request);
  const auto write = [&](ForeignView& view, int64_t offset) {
    reader.copy_into(view, slots.at(offset), dtype, slots.strides_for(view));
  };
  if (reorders) {
    ForeignView view = held_view(uploaded);
    write(view, 0);
  }
  for (Piece& piece : assembly.pieces) {
    ForeignView& view = piece.source.view;
    if (view.device.is_cpu() || view.empty()) continue;
    if (view.device != device) view = held_view(reader.copy_to(view, dtype, device));
    write(view, piece.offset);
  }
  reader.finish();
  return result;
}

at::Tensor assemble_through_aten(Assembly& assembly, c10::Device device, const Request& request) {
  const ScalarType dtype = assembly.dtype;
  std::vector<at::Tensor> arrays;
  for (Piece& piece : assembly.pieces) {
    Source& source = piece.source;
    arrays.push_back(source.form == Form::Tensor
                         ? unwrap_tensor(source.object())
                         : materialize_view(source.view, {dtype, device, Why::Requested}, request));
  }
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
  at::Tensor result = run_aten([&] {
    for (at::Tensor& array : arrays) {
      array = (request.keep_history ? array : array.detach()).to(device, dtype);
    }
    // The common case names no size, so that a trace of it takes other sizes too.
    if (only_rows && static_cast<int64_t>(arrays.size()) == assembly.shape[0]) {
      for (at::Tensor& array : arrays) array = array.unsqueeze(assembly.axis);
      return at::cat(arrays, assembly.axis).contiguous();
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
    const at::Tensor joined = at::_unsafe_view(at::cat(parts), assembly.shape);
    return assembly.axis == 0 ? joined : joined.movedim(0, assembly.axis).contiguous();
  });
  if (!request.pin_memory || !device.is_cpu()) return result;
  return run_aten([&] { return result.pin_memory(); });
}

}  // namespace

int64_t stack_axis(int64_t dim, int64_t ndim) {
  if (dim != 0 && (dim < -ndim || dim >= ndim)) {
    refuse(PyExc_IndexError, "dim is ", dim, ", but the stack has ", ndim, " axes");
  }
  return dim < 0 ? dim + ndim : dim;
}

c10::Device assembly_device(const Assembly& assembly, const Request& request) {
  c10::Device found = c10::kCPU;
  for (size_t i = 0; !request.device && i < assembly.pieces.size(); ++i) {
    const c10::Device device = device_of(assembly.pieces[i].source);
    if (device.is_cpu() || (device.type() == found.type() && !device.has_index())) continue;
    if (!found.is_cpu() && found != device && found != c10::Device(device.type())) {
      refuse(PyExc_ValueError, "the data holds arrays on both ", found, " and ", device,
             "; pass device= to say where the result goes");
    }
    found = device;
  }
  return target_device(request, found);
}

at::Tensor assemble(Assembly& assembly, const Request& request) {
  const c10::Device device = assembly_device(assembly, request);
  const auto& pieces = assembly.pieces;
  if (pieces.empty() && assembly.host.defined() && assembly.axis == 0) {
    return send_to(std::move(assembly.host), device);
  }
  if (assembly.through_aten) return assemble_through_aten(assembly, device, request);
  if (device.is_meta()) {
    return allocate_on(moved(assembly.shape, 0, assembly.axis), assembly.dtype, device);
  }
  const auto on_cuda = [](const Piece& piece) { return device_of(piece.source).is_cuda(); };
  if (!device.is_cuda() || std::none_of(pieces.begin(), pieces.end(), on_cuda)) {
    return assemble_on_host(assembly, device, request);
  }
  // ATen joins many tensors in one launch, where the gather kernel takes one each.
  constexpr size_t kManyTensors = 8;
  const auto is_torch = [](const Piece& piece) { return piece.source.form == Form::Tensor; };
  if (pieces.size() >= kManyTensors && std::all_of(pieces.begin(), pieces.end(), is_torch) &&
      std::all_of(pieces.begin(), pieces.end(), on_cuda)) {
    return assemble_through_aten(assembly, device, request);
  }
  return lift(assemble_on_cuda(assembly, device, request));
}

}  // namespace tc
