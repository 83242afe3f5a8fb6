#include "cpu/scan/pending.h"

#include "cpu/classify/classify.h"
#include "cpu/compat/torch_python.h"
#include "cpu/core/export_layout.h"
#include "cpu/materialize/join.h"
#include "cpu/materialize/materialize.h"
#include "cpu/plan/result.h"
#include "cpu/read/readers.h"

namespace tc {

bool runs_user_code(PyObject* object) {
  const TypeInfo info = classify(object);
  if (info.registered || info.kind == Kind::Iterator) return true;
  if (info.kind == Kind::Tensor || info.kind == Kind::Ndarray) return false;
  if (info.library != &kNoQuirks && !info.library->runs_user_code) return false;
  if (!info.declared.empty() && !info.declared.has_only(Protocol::Buffer))
    return Py_TYPE(object) != ExportObject::type;
  return !PyList_Check(object) && !PyTuple_Check(object) &&
         !PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_IMMUTABLETYPE);
}

at::Tensor copy_of(Source& array, bool sync) {
  if (array.form == Form::Tensor)
    return run_aten([&] { return unwrap_tensor(array.object()).clone(); });
  Request request;
  request.sync = sync;
  const c10::Device device = array.view.empty() ? c10::kCPU : array.view.device;
  return copy_foreign(array, array.view.dtype, device, request);
}

void set_aside(Source& array, const Request& request) {
  // A copy would use a capsule up, which a conversion that fails later must not do.
  if (array.fresh || is_dlpack_capsule(array.origin.get())) return;
  wait_for_downloads(array, target_device(request, c10::kCPU), request.sync);
  if (array.form == Form::Tensor) {
    array.replacement = wrap_tensor(copy_of(array, request.sync));
  } else if (!array.view.empty()) {
    const BelowModes below;
    array.view = owning_view(copy_of(array, request.sync));
    array.form = Form::View;
  }
  array.fresh = true;
}

}  // namespace tc
