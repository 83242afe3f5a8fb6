// How lend(), borrow() and wrapped calls end, so that no write is lost or hidden from autograd.
#include "cpu/api/arguments.h"
#include "cpu/api/functions.h"
#include "cpu/compat/modes.h"
#include "cpu/compat/torch_tensors.h"
#include "cpu/copy/changes.h"
#include "cpu/export/export_object.h"
#include "cpu/export/exported.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/where.h>

namespace tc {
namespace {

// The tensor's memory as integers, which tell NaNs and signed zeros apart. The two parts of a
// complex number are elements of their own, since each can be written by itself.
at::Tensor as_words(const at::Tensor& tensor) {
  const at::Tensor real = tensor.is_complex() ? at::view_as_real(tensor) : tensor;
  constexpr c10::ScalarType kWords[] = {at::kByte, at::kShort, at::kInt, at::kLong};
  return real.view(kWords[__builtin_ctzll(real.element_size())]);
}

void check_still_allocated(const at::Tensor& tensor) {
  int64_t last = tensor.storage_offset();
  for (int64_t axis = 0; axis < tensor.dim(); ++axis)
    last += (tensor.size(axis) - 1) * tensor.stride(axis);
  if (static_cast<size_t>((last + 1) * tensor.element_size()) <= tensor.storage().nbytes()) return;
  refuse(PyExc_RuntimeError, "a copy of a tensor of shape ", tuple_text(tensor.sizes()),
         " cannot be written back, since its storage has shrunk to ", tensor.storage().nbytes(),
         " bytes; resize it afterwards");
}

CopyJob job_between(const at::Tensor& from, const at::Tensor& to) {
  CopyJob job;
  job.src = static_cast<const char*>(from.const_data_ptr());
  job.dst = static_cast<char*>(to.mutable_data_ptr());
  job.from = job.to = from.scalar_type();
  for (int64_t axis = 0; axis < to.dim(); ++axis) {
    job.shape.push_back(to.size(axis));
    job.src_strides.push_back(from.stride(axis) * to.element_size());
    job.dst_strides.push_back(to.stride(axis) * to.element_size());
  }
  return job;
}

Ref write_changes(PyObject*, Call call) {
  static const Signature<3> signature("write_changes", 3, 3, {"to", "after", "before"});
  const auto given = signature.parse(call);
  const at::Tensor& model = expect_tensor(given[0], "write_changes");
  for (PyObject* object : given) {
    const at::Tensor& tensor = expect_tensor(object, "write_changes");
    if (!is_plain(tensor) || tensor.sizes() != model.sizes() || tensor.dtype() != model.dtype() ||
        tensor.device() != model.device() || (object != given[0] && !tensor.is_contiguous())) {
      refuse(PyExc_ValueError, "write_changes() takes a plain tensor and two contiguous copies");
    }
    if (tensor.numel() > 0) check_still_allocated(tensor);
  }
  const BelowModes below_modes;
  const at::AutoDispatchBelowADInplaceOrView below_autograd;  // the caller raises the version
  at::Tensor to = as_words(model);
  const at::Tensor after = as_words(unwrap_tensor(given[1]));
  const at::Tensor before = as_words(unwrap_tensor(given[2]));
  if (to.is_cpu()) {
    store_changes(job_between(after, to), static_cast<const char*>(before.const_data_ptr()));
  } else {
    run_aten([&] { return at::where_out(to, after.ne(before), after, to); });
  }
  return Ref::borrow(Py_None);
}

Ref consumers_of(PyObject*, Call call) {
  static const Signature<1> signature("consumers_of", 1, 1, {"exported"});
  PyObject* self = signature.parse(call)[0];
  if (Py_TYPE(self) != ExportObject::type || !exported_view(self).device.is_cuda()) {
    refuse(PyExc_TypeError, "consumers_of() takes the export of a CUDA tensor");
  }
  PyObject*& consumers = reinterpret_cast<ExportObject*>(self)->consumers;
  if (!consumers) consumers = checked(PyDict_New()).release();
  return Ref::borrow(consumers);
}

// The plain tensors with elements in a value and in its tuples, lists and dicts.
void collect_tensors(PyObject* value, c10::SmallVectorImpl<const at::Tensor*>& found) {
  if (is_tensor(value)) {
    const at::Tensor& tensor = unwrap_tensor(value);
    if (is_plain(tensor) && tensor.numel() > 0 && tensor.storage().data()) found.push_back(&tensor);
  } else if (PyTuple_Check(value) || PyList_Check(value)) {
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(value); ++i)
      collect_tensors(PySequence_Fast_GET_ITEM(value, i), found);
  } else if (PyDict_Check(value)) {
    PyObject* item = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(value, &position, nullptr, &item);)
      collect_tensors(item, found);
  }
}

Ref share_versions(PyObject*, Call call) {
  static const Signature<2> signature("share_versions", 2, 2, {"results", "arguments"});
  const auto given = signature.parse(call);
  c10::SmallVector<const at::Tensor*, 8> results, arguments;
  collect_tensors(given[0], results);
  if (!results.empty()) collect_tensors(given[1], arguments);
  const auto start = [](const at::Tensor* t) {
    return reinterpret_cast<uintptr_t>(t->const_data_ptr());
  };
  const auto end = [&](const at::Tensor* t) { return start(t) + t->nbytes(); };
  const auto by_start = [&](auto a, auto b) { return start(a) < start(b); };
  std::sort(results.begin(), results.end(), by_start);
  std::sort(arguments.begin(), arguments.end(), by_start);
  const at::Tensor* furthest = nullptr;  // of the arguments that start at the result or before it
  auto next = arguments.begin();
  for (const at::Tensor* result : results) {
    for (; next != arguments.end() && start(*next) <= start(result); ++next) {
      if ((*next)->is_contiguous() && (!furthest || end(*next) > end(furthest))) furthest = *next;
    }
    if (furthest && start(result) < end(furthest)) share_version(*result, *furthest);
  }
  return Ref::borrow(Py_None);
}

Ref call_until_done(PyObject* function, Call call) {
  const auto attempt = [&] {
    return Ref::steal(park_on_shutdown([&] {
      return PyObject_Vectorcall(function, call.arguments, call.positional, call.keywords);
    }));
  };
  if (Ref result = attempt()) return result;
  SavedError first;
  if (!attempt()) PyErr_Clear();
  first.raise();
}

// Python may raise KeyboardInterrupt as a Python function starts, before its first `try`. So only a
// wrapper in C can make sure that an exit method runs to its end.
Ref uninterrupted(PyObject*, Call call) {
  static const Signature<1> signature("uninterrupted", 1, 1, {"method"});
  static PyMethodDef definition = method<call_until_done>("uninterrupted", nullptr);
  const Ref function = checked(PyCFunction_New(&definition, signature.parse(call)[0]));
  return checked(PyInstanceMethod_New(function.get()));
}

}  // namespace

PyMethodDef* write_functions() {
  static PyMethodDef table[] = {
      method<write_changes>("write_changes",
                            "Store in `to` the elements in which `after` differs from `before`."),
      method<consumers_of>("consumers_of",
                           "A dict in which the export notes its consumers' streams from now on."),
      method<share_versions>("share_versions",
                             "Give each new tensor the autograd version of the contiguous "
                             "argument in whose memory it lies."),
      method<uninterrupted>("uninterrupted",
                            "A method that runs once more if it raises, and then raises the first "
                            "error. It must be safe to repeat."),
      {}};
  return table;
}

}  // namespace tc
