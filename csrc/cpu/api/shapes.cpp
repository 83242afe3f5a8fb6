#include "cpu/api/shapes.h"

#include "cpu/api/convert.h"
#include "cpu/classify/classify.h"
#include "cpu/core/torch_python.h"
#include "cpu/nested/scan.h"
#include "cpu/nested/tree.h"
#include "cpu/plan/plan.h"
#include "cpu/read/registered.h"

namespace tc {
namespace {

// Empty if an iterator is in the way.
std::optional<Dims> peek_shape(PyObject* object) {
  // An array that may have to be loaded usually knows its shape.
  if (const TypeInfo info = classify(object);
      !info.registered && info.kind != Kind::Tensor && info.declared == kArrayMethod) {
    const Ref attribute = optional_attr(object, TC_NAME("shape"));
    if (auto shape = attribute ? sizes_of(attribute.get()) : std::nullopt) return shape;
  }
  Request request;
  request.dry_run = request.shape_only = true;
  Source source(object);
  read(source, request);
  if (!source.python_data()) return Dims(array_shape(source));
  admit_python_data(source, request);
  // The widest dtype, since only the structure matters.
  request.dtype = ScalarType::ComplexDouble;
  try {
    return scan(source.object(), request, 0).shape;
  } catch (const NeedsIterator&) {
    return std::nullopt;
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
    const std::optional<Dims> shape = info.registered
                                          ? declared_shape(item.get(), info.registered.get())
                                      : cheap ? peek_shape(item.get())
                                              : std::nullopt;
    if (shape && !first) std::tie(first, first_index) = std::pair(shape, i);
    if (shape && *shape != *first) {
      refuse(PyExc_ValueError, "ragged input: data[", i, "] has shape ", tuple_text(*shape),
             ", but data[", first_index, "] has shape ", tuple_text(*first));
    }
  }
}

}  // namespace tc
