#include "cpu/read/registered.h"

#include "cpu/core/error.h"
#include "cpu/core/torch_python.h"

namespace tc {
namespace {

// In the order of KEYWORDS in tensorconv_ext._registry.
enum Keyword { kDtype, kDevice, kStride, kRequiresGrad, kAsRef, kKeywords };

class Nesting {
 public:
  explicit Nesting(PyObject* object) : depth_(counter()) {
    if (depth_ >= kMaxDims) {
      refuse(PyExc_RecursionError, "registered functions are nested more than ", kMaxDims,
             " deep at a ", type_name(object), "; does one convert the object that it was given?");
    }
    ++depth_;
  }
  ~Nesting() { --depth_; }

 private:
  static int& counter() {
    thread_local int depth = 0;
    return depth;
  }
  int& depth_;
};

Ref keyword_value(int keyword, const Request& request) {
  const auto flag = [](bool value) { return Ref::borrow(value ? Py_True : Py_False); };
  if (keyword == kDtype && request.dtype) return Ref::borrow(wrap_dtype(*request.dtype));
  if (keyword == kDevice && request.device) return wrap_device(*request.device);
  if (keyword == kStride && request.stride) return tuple_of(*request.stride);
  if (keyword == kRequiresGrad && request.requires_grad) return flag(*request.requires_grad);
  return keyword == kAsRef ? flag(request.writable) : Ref::borrow(Py_None);
}

// An entry is (function, the keywords that it declares or None, those as bits).
Ref call_conversion(PyObject* entry, long declared, PyObject* object, const Request& request) {
  Ref values[kKeywords];
  PyObject* arguments[1 + kKeywords] = {object};
  for (int keyword = 0, count = 0; declared >> keyword; ++keyword) {
    if (!(declared >> keyword & 1)) continue;
    values[keyword] = keyword_value(keyword, request);
    arguments[++count] = values[keyword].get();
  }
  PyObject* names = declared ? PyTuple_GET_ITEM(entry, 1) : nullptr;
  return checked(unless_exiting(
      [&] { return PyObject_Vectorcall(PyTuple_GET_ITEM(entry, 0), arguments, 1, names); }));
}

// Whether the function has made the tensor's memory for this call.
bool is_fresh(PyObject* object) {
  const at::Tensor& tensor = unwrap_tensor(object);
  return Py_REFCNT(object) == 1 && tensor.has_storage() && tensor.storage().use_count() == 1 &&
         tensor.storage().allocator();
}

}  // namespace

std::optional<Dims> declared_shape(PyObject* object, PyObject* functions) {
  PyObject* entries = PyTuple_GET_ITEM(functions, 1);
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(entries); ++i) {
    const Nesting nesting(object);
    const Ref result = call(PyTuple_GET_ITEM(PyTuple_GET_ITEM(entries, i), 0), {object});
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

bool read_registered(Source& source, const Request& request, PyObject* functions) {
  PyObject* object = source.object();
  if (request.shape_only) {
    if (std::optional<Dims> shape = declared_shape(object, functions)) {
      source.view.shape = std::move(*shape);
      source.view.dtype = ScalarType::Bool;
      source.form = Form::View;
      return true;
    }
  }
  PyObject* entries = PyTuple_GET_ITEM(functions, 0);
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(entries); ++i) {
    const Nesting nesting(object);
    PyObject* entry = PyTuple_GET_ITEM(entries, i);
    const long declared = PyLong_AsLong(PyTuple_GET_ITEM(entry, 2));
    Ref result = call_conversion(entry, declared, object, request);
    if (result.get() == Py_NotImplemented) continue;
    source.protocol = kRegistered;
    if (!is_tensor(result.get())) {
      refuse(PyExc_TypeError, "the conversion function of ", type_name(object), " returned ",
             type_name(result.get()), ", but it must return a tensor or NotImplemented");
    }
    if (request.writable && !(declared >> kAsRef & 1)) {
      refuse(PyExc_TypeError, "a write to this ", type_name(object), " would be lost; declare ",
             "`as_ref` in its conversion function, and return the object's own tensor for it");
    }
    const at::Tensor& tensor = unwrap_tensor(result.get());
    if (const auto shape = declared_shape(object, functions);
        shape && !tensor.sizes().equals(*shape)) {
      refuse(PyExc_ValueError, "this ", type_name(object), " declares the shape ",
             tuple_text(*shape), ", but converts to ", tuple_text(tensor.sizes()));
    }
    // Only explain() and copy=False tell a fresh tensor from the object's own.
    if (request.dry_run || request.copy == Copy::Never) {
      source.view.producer_copy = is_fresh(result.get());
    }
    source.stand_in = std::move(result);
    source.form = Form::Tensor;
    return true;
  }
  return false;
}

}  // namespace tc
