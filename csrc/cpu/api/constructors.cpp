// The constructors that take anything. Each is a set of options on convert().
#include "cpu/api/arguments.h"
#include "cpu/api/convert.h"
#include "cpu/api/functions.h"
#include "cpu/api/shapes.h"
#include "cpu/classify/classify.h"
#include "cpu/materialize/assemble.h"
#include "cpu/nested/tree.h"
#include "cpu/read/interface_dict.h"
#include "cpu/read/readers.h"
#include "cpu/read/registered.h"

namespace tc {
namespace {

Request placed(PyObject* dtype, PyObject* device) {
  Request request;
  if (dtype) request.dtype = parse_dtype(dtype);
  if (device) request.device = parse_device(device);
  return request;
}

template <bool Explain>
Ref as_tensor(PyObject*, Call call) {
  static const Signature<8> signature(
      Explain ? "explain" : "as_tensor", 1, 3,
      {"data", "dtype", "device", "copy", "strict", "sync", "protect_readonly", "stride"});
  const auto [data, dtype, device, copy, strict, sync, protect, stride] = signature.parse(call);
  Request request = placed(dtype, device);
  if (call.keywords) {
    request.copy = parse_copy(copy);
    request.strict = parse_flag(strict, "strict").value_or(false);
    request.sync = parse_flag(sync, "sync").value_or(true);
    request.protect_readonly = parse_flag(protect, "protect_readonly").value_or(true);
  }
  std::optional<Dims> strides;
  if (stride) {
    strides = sizes_of(stride);
    if (!strides)
      refuse(PyExc_ValueError, "stride is ", brief_repr(stride),
             ", but it must be a sequence of non-negative integers");
    request.stride = *strides;
  }
  return Explain ? explain(data, request) : convert(data, request);
}

Ref asarray(PyObject*, Call call) {
  static const Signature<5> signature("asarray", 1, 1,
                                      {"obj", "dtype", "device", "copy", "requires_grad"});
  const auto [object, dtype, device, copy, requires_grad] = signature.parse(call);
  Request request = placed(dtype, device);
  request.copy = parse_copy(copy);
  request.requires_grad = parse_flag(requires_grad, "requires_grad");
  request.keep_history = request.requires_grad != false || is_tensor(object);
  request.reinterpret_bytes = true;
  return convert(object, request);
}

Request fresh_leaf(PyObject* dtype, PyObject* device, PyObject* requires_grad, PyObject* pin) {
  Request request = placed(dtype, device);
  request.copy = Copy::Always;
  request.keep_history = false;
  request.requires_grad = parse_flag(requires_grad, "requires_grad");
  request.pin_memory = parse_flag(pin, "pin_memory").value_or(false);
  return request;
}

Ref tensor(PyObject*, Call call) {
  static const Signature<6> signature(
      "tensor", 1, 1, {"data", "dtype", "device", "requires_grad", "pin_memory", "names"});
  const auto [data, dtype, device, requires_grad, pin_memory, names] = signature.parse(call);
  if (names && !optional_attr(reinterpret_cast<PyObject*>(tensor_type()), TC_NAME("rename_"))) {
    refuse(PyExc_TypeError, "names= needs named tensors, which this torch no longer has");
  }
  Ref result = convert(data, fresh_leaf(dtype, device, requires_grad, pin_memory));
  if (names) checked(PyObject_SetAttr(result.get(), TC_NAME("names"), names));
  return result;
}

Ref new_tensor(PyObject*, Call call) {
  static const Signature<6> signature(
      "new_tensor", 2, 2, {"like", "data", "dtype", "device", "requires_grad", "pin_memory"});
  const auto [like, data, dtype, device, requires_grad, pin_memory] = signature.parse(call);
  if (!is_tensor(like)) refuse(PyExc_TypeError, "like must be a tensor, not ", type_name(like));
  Request request = fresh_leaf(dtype, device, requires_grad, pin_memory);
  if (!dtype) request.dtype = unwrap_tensor(like).scalar_type();
  if (!device) request.device = unwrap_tensor(like).device();
  return convert(data, request);
}

Ref index_tensor(PyObject*, Call call) {
  static const Signature<2> signature("index_tensor", 1, 2, {"data", "device"});
  const auto [data, device] = signature.parse(call);
  Request request = placed(nullptr, device);
  request.as_index = true;
  return convert(data, request);
}

Ref stack(PyObject*, Call call) {
  static const Signature<5> signature("stack", 1, 2,
                                      {"items", "dim", "dtype", "device", "pin_memory"});
  const auto [items, dim_argument, dtype, device, pin_memory] = signature.parse(call);
  const int64_t dim = parse_integer(dim_argument, "dim").value_or(0);
  Request request = placed(dtype, device);
  request.pin_memory = parse_flag(pin_memory, "pin_memory").value_or(false);
  Source source(items);
  read(source, request);
  if (source.form == Form::Number) {
    refuse(PyExc_TypeError, "stack() takes a sequence of arrays, not ", type_name(items));
  }
  if (any_registered() && source.form == Form::Iterator) {
    source.stand_in = take_items(source.object(), std::numeric_limits<int64_t>::max());
  }
  if (any_registered() && is_list_or_tuple(source.object())) check_declared_shapes(source.object());
  if (source.python_data()) return convert(source, request, dim);

  // An array is a stack along its first axis already.
  const int64_t axis = stack_axis(dim, array_shape(source).size());
  if (source.form == Form::View) {
    for (Dims* dims : {&source.view.shape, &source.view.strides}) *dims = moved(*dims, 0, axis);
    request.copy = Copy::Always;
    return convert(source, request);
  }
  const at::Tensor& stacked = unwrap_tensor(source.object());
  if (axis != 0) {
    source.stand_in = wrap_tensor(
        run_aten([&] { return stacked.movedim(0, axis).clone(c10::MemoryFormat::Contiguous); }));
  }
  if (request.pin_memory && (axis != 0 || dtype || !stacked.is_pinned()))
    request.copy = Copy::Always;
  return convert(source, request);
}

Ref shape_of_entry(PyObject*, Call arguments) {
  static const Signature<1> signature("shape_of", 1, 1, {"x"});
  static PyObject* const size_type = import_attr("torch", "Size").release();
  return call(size_type, {tuple_of(shape_of(signature.parse(arguments)[0])).get()});
}

Ref is_tensor_like(PyObject*, Call call) {
  static const Signature<1> signature("is_tensor_like", 1, 1, {"x"});
  PyObject* object = signature.parse(call)[0];
  const TypeInfo info = classify(object);
  const bool like = info.kind == Kind::Tensor || info.kind == Kind::Ndarray ||
                    info.kind == Kind::NumpyScalar || has_conversions(info.registered.get()) ||
                    is_dlpack_capsule(object) || offers_protocol(object, info) ||
                    (info.kind == Kind::Dict && is_interface(object));
  return Ref::borrow(like ? Py_True : Py_False);
}

}  // namespace

PyMethodDef* constructor_functions() {
  static PyMethodDef table[] = {
      method<as_tensor<false>>(
          "as_tensor",
          "as_tensor(data, dtype=None, device=None, *, copy=None, strict=False, sync=True, "
          "protect_readonly=True, stride=None)\n--\n\n"
          "Convert anything array-like, sharing its memory where that is safe."),
      method<as_tensor<true>>(
          "explain",
          "explain(data, dtype=None, device=None, *, copy=None, strict=False, sync=True, "
          "protect_readonly=True, stride=None)\n--\n\n"
          "Say what as_tensor would do and why, without consuming the data."),
      method<asarray>("asarray",
                      "asarray(obj, *, dtype=None, device=None, copy=None, requires_grad=None)"
                      "\n--\n\nas_tensor in the array API's spelling. A dtype reinterprets bytes."),
      method<tensor>(
          "tensor",
          "tensor(data, *, dtype=None, device=None, requires_grad=False, "
          "pin_memory=False, names=None)\n--\n\nCopy the data into a fresh leaf tensor."),
      method<new_tensor>("new_tensor",
                         "new_tensor(like, data, *, dtype=None, device=None, requires_grad=False, "
                         "pin_memory=False)\n--\n\ntensor(), with the dtype and device of `like`."),
      method<index_tensor>("index_tensor",
                           "index_tensor(data, device=None)\n--\n\n"
                           "Convert to int64 indices. bool and uint8 data stay masks."),
      method<stack>("stack",
                    "stack(items, dim=0, *, dtype=None, device=None, pin_memory=False)\n--\n\n"
                    "Join array-likes of one shape along a new axis, in one allocation."),
      method<shape_of_entry>(
          "shape_of",
          "shape_of(x)\n--\n\nThe shape of as_tensor(x), without converting where possible."),
      method<is_tensor_like>("is_tensor_like",
                             "is_tensor_like(x)\n--\n\nWhether strict mode takes objects like x."),
      {}};
  return table;
}

}  // namespace tc
