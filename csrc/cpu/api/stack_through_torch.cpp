// Stacks tensor subclasses through torch.stack, so that their __torch_function__ sees it.
#include "cpu/api/convert.h"
#include "cpu/compat/torch_python.h"
#include "cpu/compat/torch_tensors.h"
#include "cpu/materialize/allocate.h"
#include "cpu/plan/result.h"
#include "cpu/scan/alike.h"
#include "cpu/scan/pending.h"
#include "cpu/scan/scan.h"

namespace tc {
namespace {

bool holds_subclass(PyObject* items) {
  const PyTypeObject* passed = tensor_type();
  for (Py_ssize_t i = 0; i < Py_SIZE(items); ++i) {
    PyObject* item = PySequence_Fast_GET_ITEM(items, i);
    if (Py_TYPE(item) == passed) continue;
    passed = Py_TYPE(item);
    if (overrides_torch_functions(Ref::borrow(item).get())) return true;
  }
  return false;
}

Ref call_method(const Ref& object, PyObject* name, std::initializer_list<PyObject*> arguments) {
  return call(get_attr(object.get(), name).get(), arguments);
}

// Null unless the tensors need no cast and no transfer.
Ref stack_as_they_are(PyObject* list, const Request& request) {
  const std::vector<at::Tensor> tensors = alike_tensors(list, is_tensor, request);
  if (tensors.empty() || request.dtype_for(tensors[0].scalar_type()) != tensors[0].scalar_type())
    return {};
  const int64_t axis = stack_axis(*request.stack_dim, tensors[0].dim() + 1);
  const Ref stack = import_attr("torch", "stack"), dim = checked(PyLong_FromLongLong(axis));
  if (!request.shared_memory || !tensors[0].is_cpu() ||
      std::any_of(tensors.begin(), tensors.end(), has_gradients))
    return call(stack.get(), {list, dim.get()});
  Dims shape(tensors[0].sizes());
  shape.insert(shape.begin() + axis, std::ssize(tensors));
  const Ref out =
      wrap_tensor(allocate_staging(shape, tensors[0].scalar_type(), c10::kCPU, request));
  static PyObject* const keywords = checked(PyTuple_Pack(1, TC_NAME("out"))).release();
  return call(stack.get(), {list, dim.get(), out.get()}, keywords);
}

}  // namespace

Ref stack_through_torch(PyObject* items, const Request& request) {
  if (!is_list_or_tuple(items) || !holds_subclass(items)) return {};
  const Ref tensors = checked(PySequence_List(items));
  if (Ref stacked = stack_as_they_are(tensors.get(), request)) return stacked;
  Request whole = request;
  try {
    // For our own errors, and our rules on the dtype and the device.
    const Assembly assembly = scan(tensors.get(), request, Purpose::Check);
    whole.dtype = assembly.dtype;
    whole.device = assembly_device(assembly, request);
  } catch (const NeedsIterator&) {
    return {};
  }
  whole.stack_dim.reset();
  whole.pin_memory = false;
  const Py_ssize_t count = PyList_GET_SIZE(tensors.get());
  bool converted = false;
  for (Py_ssize_t i = 0; i < count; ++i) {
    PyObject* item = PyList_GET_ITEM(tensors.get(), i);
    if (is_tensor(item)) continue;
    // The next item may refill the memory that this one gives.
    whole.copy = runs_user_code(item) ? Copy::Always : Copy::IfNeeded;
    PyList_SetItem(tensors.get(), i, convert(item, whole).release());
    converted = true;
  }
  // A conversion may have resized a tensor, or its storage, which torch would read past.
  if (converted) scan(tensors.get(), request, Purpose::Check);
  const Ref device = wrap_device(*whole.device);
  for (Py_ssize_t i = 0; i < count; ++i) {
    const Ref item = Ref::borrow(PyList_GET_ITEM(tensors.get(), i));
    const at::Tensor& tensor = unwrap_tensor(item.get());
    if (tensor.scalar_type() == whole.dtype && tensor.device() == whole.device) continue;
    Ref moved = call_method(item, TC_NAME("to"), {device.get(), wrap_dtype(*whole.dtype)});
    PyList_SetItem(tensors.get(), i, moved.release());
  }
  Ref result = call(import_attr("torch", "stack").get(),
                    {tensors.get(), checked(PyLong_FromLongLong(*request.stack_dim)).get()});
  const bool pins = request.pin_memory && whole.device->is_cpu();
  return pins ? call_method(result, TC_NAME("pin_memory"), {}) : std::move(result);
}

}  // namespace tc
