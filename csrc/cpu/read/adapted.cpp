#include "cpu/read/adapted.h"

#include "cpu/core/error.h"
#include "cpu/core/torch_python.h"

namespace tc {

bool read_adapted(Source& source, const Request& request, PyObject* adapter) {
  PyObject* dtype = request.dtype ? wrap_dtype(*request.dtype) : Py_None;
  const bool skip_values = request.dry_run || (request.device && request.device->is_meta());
  const Ref result = call(adapter, {source.object(), dtype, skip_values ? Py_True : Py_False});
  if (result.get() == Py_None) return false;

  const auto field = [&](PyObject* name) { return get_attr(result.get(), name); };
  if (const Ref error = field(TC_NAME("refusal")); error.get() != Py_None) {
    throw Refusal{reinterpret_cast<PyObject*>(Py_TYPE(error.get())),
                  utf8(checked(PyObject_Str(error.get())).get())};
  }
  // The value may need an adapter of its own.
  Source inner(field(TC_NAME("value")).get());
  read(inner, request);
  source.form = inner.form;
  source.view = std::move(inner.view);
  source.stand_in = Ref::borrow(inner.object());
  // Protocol names are few and interned, so each is kept for good.
  PyObject* protocol = field(TC_NAME("protocol")).release();
  PyUnicode_InternInPlace(&protocol);
  source.protocol = utf8(protocol);
  source.view.producer_copy |= field(TC_NAME("copied")).get() == Py_True;
  return true;
}

}  // namespace tc
