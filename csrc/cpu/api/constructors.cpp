// The constructors that take anything. Each is a set of options on convert().
#include "cpu/api/convert.h"
#include "cpu/api/functions.h"
#include "cpu/api/help.h"
#include "cpu/api/shapes.h"
#include "cpu/read/interface_dict.h"
#include "cpu/read/readers.h"
#include "cpu/scan/cursor.h"
#include "cpu/scan/object_array.h"

namespace tc {
namespace {

TC_FUNCTION(as_tensor, help::kAsTensor, Request& request, PyObject* data) {
  return convert(data, request);
}

TC_FUNCTION(explain, help::kExplain, Request& request, PyObject* data) {
  return explain(data, request);
}

TC_FUNCTION(asarray, help::kAsarray, Request& request, PyObject* object) {
  request.keep_history = request.requires_grad != false || is_tensor(object);
  request.reinterpret_bytes = true;
  return convert(object, request);
}

Ref fresh_leaf(PyObject* data, Request& request) {
  request.copy = Copy::Always;
  request.keep_history = false;
  return convert(data, request);
}

TC_FUNCTION(tensor, help::kTensor, Request& request, PyObject* data, PyObject* names) {
  if (names && !optional_attr(reinterpret_cast<PyObject*>(tensor_type()), TC_NAME("rename_"))) {
    refuse(PyExc_TypeError, "names= needs named tensors, which this torch no longer has");
  }
  Ref result = fresh_leaf(data, request);
  if (names) checked(PyObject_SetAttr(result.get(), TC_NAME("names"), names));
  return result;
}

TC_FUNCTION(new_tensor, help::kNewTensor, Request& request, PyObject* like, PyObject* data) {
  if (!is_tensor(like)) refuse(PyExc_TypeError, "like must be a tensor, not ", type_name(like));
  if (!request.dtype) request.dtype = unwrap_tensor(like).scalar_type();
  if (!request.device) request.device = unwrap_tensor(like).device();
  return fresh_leaf(data, request);
}

TC_FUNCTION(index_tensor, help::kIndexTensor, Request& request, PyObject* data) {
  request.as_index = true;
  return convert(data, request);
}

TC_FUNCTION(stack, help::kStack, Request& request, PyObject* given) {
  if (!request.stack_dim) request.stack_dim = 0;
  Source source(given);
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

TC_FUNCTION(shape_of, help::kShapeOf, PyObject* object) {
  static PyObject* const size_type = import_attr("torch", "Size").release();
  return call(size_type, {tuple_of(shape_of(object)).get()});
}

TC_FUNCTION(is_tensor_like, help::kIsTensorLike, PyObject* object) {
  const TypeInfo info = classify(object);
  const bool like = info.kind == Kind::Tensor || info.kind == Kind::Ndarray ||
                    info.kind == Kind::NumpyScalar || info.has_conversions() ||
                    is_dlpack_capsule(object) || offers_protocol(object, info) ||
                    (info.kind == Kind::Dict && is_interface(object));
  return Ref::borrow(like ? Py_True : Py_False);
}

}  // namespace

}  // namespace tc
