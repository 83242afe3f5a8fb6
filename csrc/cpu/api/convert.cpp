#include "cpu/api/convert.h"

#include "cpu/core/torch_python.h"
#include "cpu/materialize/allocate.h"
#include "cpu/materialize/materialize.h"
#include "cpu/nested/scan.h"
#include "cpu/nested/tree.h"

namespace tc {
namespace {

Plan plan_array(const Source& source, const Request& request) {
  if (source.form == Form::View) {
    return plan_view(source, request, target_device(request, source.view.device));
  }
  const c10::Device device = unwrap_tensor(source.object()).device();
  return plan_tensor(source, request, target_device(request, device));
}

Plan rehearse(const Source& source, const Request& request) {
  if (!source.python_data()) {
    const Plan plan = plan_array(source, request);
    if (source.form == Form::View && !plan.shares_view() && plan.device.is_cpu()) {
      check_fits_host(source.view.shape, plan.dtype);
    }
    return plan;
  }
  admit_python_data(source, request);
  try {
    const Assembly assembly = scan(source.object(), request, 0);
    assembly_device(assembly, request);
    needs_restride(request, assembly.shape, c_strides(assembly.shape, 1), 1);
  } catch (const NeedsIterator&) {
  }
  return {ScalarType::Undefined, c10::kCPU, Why::PythonData};
}

}  // namespace

Ref convert(Source& source, const Request& request, int64_t dim) {
  at::Tensor result;
  if (source.form == Form::View) {
    result = materialize_view(source.view, plan_array(source, request), request);
  } else if (source.form == Form::Tensor) {
    result =
        materialize_tensor(unwrap_tensor(source.object()), plan_array(source, request), request);
    if (!result.defined()) return Ref::borrow(source.object());
  } else {
    admit_python_data(source, request);
    if (dim == 0) result = convert_short_list(source.object(), request);
    if (!result.defined()) {
      Assembly assembly = scan(source.object(), request, dim);
      result = assemble(assembly, request);
    }
  }
  if (request.stride) result = with_strides(result, request);
  if (request.requires_grad == true && !result.requires_grad()) result.set_requires_grad(true);
  return wrap_tensor(std::move(result));
}

Ref explain(PyObject* object, Request request) {
  request.dry_run = true;
  Source source(object);
  const char* action = "refuse";
  std::string why;
  try {
    read(source, request);
    const Plan plan = rehearse(source, request);
    action = plan.aliases() ? "alias" : "copy";
    why = reason(plan, source);
  } catch (const Refusal& refusal) {
    why = refusal.message;
  } catch (const PythonError&) {
    // That is how a producer says that it cannot export.
    if (!PyErr_ExceptionMatches(PyExc_BufferError)) throw;
    why = SavedError().text();
  }
  const auto string = [](const char* value) { return checked(PyUnicode_FromFormat("%s", value)); };
  return call(import_attr("tensorconv_ext._plan", "Plan").get(),
              {string(action).get(), string(source.protocol).get(), string(why.c_str()).get()});
}

}  // namespace tc
