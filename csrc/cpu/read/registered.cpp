#include "cpu/read/readers.h"

#include "cpu/compat/cpython.h"
#include "cpu/compat/torch_python.h"
#include "cpu/compat/torch_tensors.h"
#include "cpu/core/callbacks.h"

#include <c10/core/AutogradState.h>
#include <c10/util/ScopeExit.h>

namespace tc {
namespace {

// Counts one more level of nesting for as long as the result lives.
auto nest(PyObject* object) {
  thread_local int levels = 0;
  if (levels >= kMaxDims) {
    refuse(PyExc_RecursionError, "registered functions are nested more than ", kMaxDims,
           " deep at a ", type_name(object), kRemedy,
           "does one convert the object that it was given?");
  }
  ++levels;
  return c10::make_scope_exit([&depth = levels] { --depth; });
}

Ref keyword_value(PyObject* name, const ReadOptions& options) {
  const auto flag = [](bool value) { return Ref::borrow(value ? Py_True : Py_False); };
  if (name == TC_NAME("dtype") && options.dtype) return Ref::borrow(wrap_dtype(*options.dtype));
  if (name == TC_NAME("device") && options.device) return wrap_device(*options.device);
  if (name == TC_NAME("stride") && options.stride) return tuple_of(*options.stride);
  if (name == TC_NAME("requires_grad") && options.requires_grad)
    return flag(*options.requires_grad);
  return name == TC_NAME("as_ref") ? flag(options.writable) : Ref::borrow(Py_None);
}

c10::ArrayRef<PyObject*> keywords_of(const Registered::Conversion& conversion) {
  PyObject* names = conversion.keywords.get();
  return {PySequence_Fast_ITEMS(names), static_cast<size_t>(PyTuple_GET_SIZE(names))};
}

// autograd.Function.apply turns forward-mode AD off around forward(), which no_grad() does not.
bool may_be_in_forward() {
  const c10::AutogradState& state = c10::AutogradState::get_tls_state();
  return !state.get_fw_grad_mode() && !state.get_inference_mode();
}

Ref call_conversion(const Registered::Conversion& conversion, PyObject* object,
                    const ReadOptions& options) {
  c10::SmallVector<Ref, 5> values;
  PyObject* function = conversion.function.get();
  c10::SmallVector<PyObject*, 7> arguments;
  if (may_be_in_forward())
    arguments.push_back(std::exchange(function, callbacks.convert_in_forward));
  arguments.push_back(object);
  const size_t positional = arguments.size();
  for (PyObject* name : keywords_of(conversion)) {
    arguments.push_back(values.emplace_back(keyword_value(name, options)).get());
  }
  PyObject* names = values.empty() ? nullptr : conversion.keywords.get();
  return checked(park_on_shutdown(
      [&] { return PyObject_Vectorcall(function, arguments.data(), positional, names); }));
}

}  // namespace

std::optional<Dims> declared_shape(PyObject* object, const Registered& functions) {
  for (const Ref& function : functions.shapes) {
    const auto nesting = nest(object);
    const Ref result = call(function.get(), {object});
    if (result.get() == Py_NotImplemented) continue;
    const std::optional<Dims> shape = sizes_of(result.get());
    if (!shape || !size_fits(*shape, 1)) {
      refuse(PyExc_TypeError, "the shape function of ", type_name(object), " returned ",
             brief_repr(result.get()), ", but it must return a sequence of non-negative integers");
    }
    return shape;
  }
  return std::nullopt;
}

bool read_registered(Source& source, const ReadOptions& options, const Registered& functions) {
  PyObject* object = source.object();
  for (const Registered::Conversion& conversion : functions.conversions) {
    const auto nesting = nest(object);
    Ref result = call_conversion(conversion, object, options);
    if (result.get() == Py_NotImplemented) continue;
    source.protocol = kRegistered;
    if (!is_tensor(result.get())) {
      refuse(PyExc_TypeError, "the conversion function of ", type_name(object), " returned ",
             type_name(result.get()), ", but it must return a tensor or NotImplemented");
    }
    const at::Tensor& tensor = unwrap_tensor(result.get());
    if (const auto shape = declared_shape(object, functions);
        shape && !tensor.sizes().equals(*shape)) {
      refuse(PyExc_ValueError, "this ", type_name(object), " declares the shape ",
             tuple_text(*shape), ", but converts to ", tuple_text(tensor.sizes()));
    }
    const auto keywords = keywords_of(conversion);
    source.drops_writes =
        std::find(keywords.begin(), keywords.end(), TC_NAME("as_ref")) == keywords.end();
    source.fresh = has_no_other_references(result.get()) && owns_memory_alone(tensor);
    source.replacement = std::move(result);
    source.form = Form::Tensor;
    return true;
  }
  return false;
}

}  // namespace tc
