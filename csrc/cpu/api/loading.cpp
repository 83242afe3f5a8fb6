// What tensorconv_ext._images and _collate build on.
#include "cpu/api/arguments.h"
#include "cpu/api/convert.h"
#include "cpu/api/functions.h"

#include <c10/core/DefaultDtype.h>

namespace tc {
namespace {

Ref host_image_planes(PyObject*, Call call) {
  static const Signature<3> signature("image_to_tensor", 1, 3, {"image", "dtype", "device"});
  const auto [image, dtype, device] = signature.parse(call);
  Request request;
  request.copy = Copy::Always;
  request.device = parse_device(device);
  Source source(image);
  read(source, request);
  if (source.form != Form::View || !source.view.device.is_cpu()) {
    request.copy = Copy::IfNeeded;
    request.strict = true;
    return checked(PyTuple_Pack(2, convert(source, request).get(), Py_False));
  }

  ForeignView& view = source.view;
  if (view.shape.size() != 2 && view.shape.size() != 3) {
    refuse(PyExc_ValueError, "an image has the axes (height, width) or (height, width, channels), ",
           "but this ", type_name(image), " has shape ", tuple_text(view.shape));
  }
  view.shape.resize(3, 1);
  view.strides.resize(3, 0);
  view.shape = moved(view.shape, 2, 0);
  view.strides = moved(view.strides, 2, 0);
  request.dtype = parse_dtype(dtype);
  if (view.dtype == ScalarType::Byte) {
    request.dtype = request.dtype.value_or(c10::get_default_dtype_as_scalartype());
    request.unit_range = c10::isFloatingType(*request.dtype);
  }
  return checked(PyTuple_Pack(2, convert(source, request).get(), Py_True));
}

Ref stack_batch(PyObject*, Call call) {
  static const Signature<3> signature("collate", 1, 3, {"items", "dtype", "shared"});
  const auto [items, dtype, shared] = signature.parse(call);
  Request request;
  request.dtype = parse_dtype(dtype);
  request.follow_default_device = false;
  request.shared_memory = parse_flag(shared, "shared").value_or(false);
  return convert(items, request);
}

}  // namespace

PyMethodDef* loading_functions() {
  static PyMethodDef table[] = {
      method<host_image_planes>("host_image_planes",
                                "(planes, True) for host memory, else (as_tensor(image), False)"),
      method<stack_batch>("stack_batch", "Stack a list, into shared memory if asked to."),
      {}};
  return table;
}

}  // namespace tc
