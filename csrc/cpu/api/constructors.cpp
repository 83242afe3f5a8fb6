// The constructors that take anything. Each is a set of options on convert().
#include "cpu/api/convert.h"
#include "cpu/api/functions.h"
#include "cpu/api/help.h"
#include "cpu/api/options.h"
#include "cpu/api/shapes.h"
#include "cpu/api/stack_through_torch.h"
#include "cpu/read/interface_dict.h"
#include "cpu/read/readers.h"
#include "cpu/scan/cursor.h"
#include "cpu/scan/object_array.h"

namespace tc {
namespace {

// explain() takes the arguments of as_tensor().
constexpr std::array<Parameter, 8> kAsTensorParameters{
    "data",         option::dtype, option::device,           option::copy,
    option::strict, option::sync,  option::protect_readonly, option::stride};

TC_FUNCTION(as_tensor, help::kAsTensor) {
  static const Signature<8> signature("as_tensor", 1, 3, kAsTensorParameters);
  Request request;
  return convert(signature.parse(arguments, request)[0], request);
}

TC_FUNCTION(explain, help::kExplain) {
  static const Signature<8> signature("explain", 1, 3, kAsTensorParameters);
  Request request;
  return explain(signature.parse(arguments, request)[0], request);
}

TC_FUNCTION(asarray, help::kAsarray) {
  static const Signature<5> signature(
      "asarray", 1, 1, {"obj", option::dtype, option::device, option::copy, option::requires_grad});
  Request request;
  PyObject* object = signature.parse(arguments, request)[0];
  request.keep_history = request.requires_grad != false || is_tensor(object);
  request.reinterpret_bytes = true;
  return convert(object, request);
}

Request fresh_leaf() {
  Request request;
  request.copy = Copy::Always;
  request.keep_history = false;
  return request;
}

TC_FUNCTION(tensor, help::kTensor) {
  static const Signature<6> signature(
      "tensor", 1, 1,
      {"data", "names", option::dtype, option::device, option::requires_grad, option::pin_memory});
  Request request = fresh_leaf();
  const auto values = signature.parse(arguments, request);
  PyObject *data = values[0], *names = values[1];
  if (names && !optional_attr(reinterpret_cast<PyObject*>(tensor_type()), TC_NAME("rename_"))) {
    refuse(PyExc_TypeError, "names= needs named tensors, which this torch no longer has");
  }
  Ref result = convert(data, request);
  if (names) checked(PyObject_SetAttr(result.get(), TC_NAME("names"), names));
  return result;
}

TC_FUNCTION(new_tensor, help::kNewTensor) {
  static const Signature<6> signature(
      "new_tensor", 2, 2,
      {"like", "data", option::dtype, option::device, option::requires_grad, option::pin_memory});
  Request request = fresh_leaf();
  const auto values = signature.parse(arguments, request);
  PyObject *like = values[0], *data = values[1];
  if (!is_tensor(like)) refuse(PyExc_TypeError, "like must be a tensor, not ", type_name(like));
  if (!request.dtype) request.dtype = unwrap_tensor(like).scalar_type();
  if (!request.device) request.device = unwrap_tensor(like).device();
  return convert(data, request);
}

TC_FUNCTION(index_tensor, help::kIndexTensor) {
  static const Signature<2> signature("index_tensor", 1, 2, {"data", option::device});
  Request request;
  request.as_index = true;
  PyObject* data = signature.parse(arguments, request)[0];
  return convert(data, request);
}

TC_FUNCTION(stack, help::kStack) {
  static const Signature<5> signature(
      "stack", 1, 2, {"items", option::dim, option::dtype, option::device, option::pin_memory});
  Request request;
  request.stack_dim = 0;
  Source source(signature.parse(arguments, request)[0]);
  read_for_scan(source, request);
  // No step of these iterators changes an item, so the items can be looked at first.
  PyObject* items = source.object();
  if (any_registered() &&
      (Py_IS_TYPE(items, &PyListIter_Type) || Py_IS_TYPE(items, &PyTupleIter_Type))) {
    source.replacement = checked(PySequence_List(items));
    source.form = Form::Sequence;
  }
  if (any_registered() && is_list_or_tuple(source.object())) check_declared_shapes(source.object());
  if (Ref stacked = stack_through_torch(source.object(), request)) return stacked;
  return convert(source, request);
}

TC_FUNCTION(shape_of, help::kShapeOf) {
  static const Signature<1> signature("shape_of", 1, 1, {"x"});
  static PyObject* const size_type = import_attr("torch", "Size").release();
  return call(size_type, {tuple_of(shape_of(signature.parse(arguments)[0])).get()});
}

TC_FUNCTION(is_tensor_like, help::kIsTensorLike) {
  static const Signature<1> signature("is_tensor_like", 1, 1, {"x"});
  PyObject* object = signature.parse(arguments)[0];
  const TypeInfo info = classify(object);
  const bool like = info.kind == Kind::Tensor || info.kind == Kind::Ndarray ||
                    info.kind == Kind::NumpyScalar || info.has_conversions() ||
                    is_dlpack_capsule(object) || offers_protocol(object, info) ||
                    (info.kind == Kind::Dict && is_interface(object));
  return Ref::borrow(like ? Py_True : Py_False);
}

}  // namespace

}  // namespace tc
