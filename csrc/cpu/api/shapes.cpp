#include "cpu/api/shapes.h"

#include "cpu/api/convert.h"
#include "cpu/classify/classify.h"
#include "cpu/compat/cpython.h"
#include "cpu/compat/numpy.h"
#include "cpu/compat/torch_python.h"
#include "cpu/plan/plan.h"
#include "cpu/read/readers.h"
#include "cpu/scan/cursor.h"
#include "cpu/scan/scan.h"

namespace tc {
namespace {

// The items of an array of objects or of subarrays have axes that its `shape` leaves out.
bool has_scalar_items(PyObject* array) {
  const Ref dtype = optional_attr(array, TC_NAME("dtype"));
  if (!dtype || !PyArray_DescrCheck(dtype.get())) return true;
  auto* descr = reinterpret_cast<PyArray_Descr*>(dtype.get());
  return descr->type_num != NPY_OBJECT && !PyDataType_HASSUBARRAY(descr);
}

// Empty if an iterator is in the way.
std::optional<Dims> peek_shape(PyObject* object) {
  // An array that may have to be loaded usually knows its shape.
  if (const TypeInfo info = classify(object); !info.registered &&
                                              info.declared.has_only(Protocol::ArrayMethod) &&
                                              has_scalar_items(object)) {
    const Ref attribute = optional_attr(object, TC_NAME("shape"));
    if (auto shape = attribute ? sizes_of(attribute.get()) : std::nullopt) return shape;
  }
  Request request;
  request.sync = false;
  try {
    Source source(object);
    Cursor(request, Purpose::Measure).read_node(source, 0);
    if (!source.python_data()) return Dims(array_shape(source));
    make_plan(source, request);  // refuses what is no data
    // The widest dtype, since only the structure matters.
    request.dtype = ScalarType::ComplexDouble;
    return scan(source.object(), request, Purpose::Measure).shape;
  } catch (const NeedsIterator& obstacle) {
    if (!obstacle.is_arrow_stream) return std::nullopt;
    refuse(PyExc_ValueError, "an Arrow stream tells its length only as it is used up", kRemedy,
           "read it into a table, or convert it, and take the shape of that");
  }
}

}  // namespace

Dims shape_of(PyObject* object) {
  if (std::optional<Dims> shape = peek_shape(object)) return *shape;
  return Dims(unwrap_tensor(convert(object, {}).get()).sizes());
}

void check_declared_shapes(PyObject* items) {
  const auto registered = [&](Py_ssize_t i) {
    return classify(Ref::borrow(PySequence_Fast_GET_ITEM(items, i)).get()).registered;
  };
  bool any = false;
  for (Py_ssize_t i = 0; !any && i < Py_SIZE(items); ++i) any = static_cast<bool>(registered(i));
  std::optional<Dims> first;
  for (Py_ssize_t i = 0, first_index = 0; any && i < Py_SIZE(items); ++i) {
    const Ref item = Ref::borrow(PySequence_Fast_GET_ITEM(items, i));
    const TypeInfo info = classify(item.get());
    const bool cheap = info.kind == Kind::Tensor || info.kind == Kind::Ndarray ||
                       is_list_or_tuple(item.get()) || is_builtin_number(item.get());
    const std::optional<Dims> shape = info.registered ? declared_shape(item.get(), *info.registered)
                                      : cheap         ? peek_shape(item.get())
                                                      : std::nullopt;
    if (shape && !first) std::tie(first, first_index) = std::pair(shape, i);
    if (shape && *shape != *first) {
      refuse(PyExc_ValueError, "ragged input: ", Path{{i}}, " has shape ", tuple_text(*shape),
             ", but ", Path{{first_index}}, " has shape ", tuple_text(*first), Remedy::Pad);
    }
  }
}

}  // namespace tc
