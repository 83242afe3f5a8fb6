#include "cpu/compat/threads.h"

#include "cpu/core/python.h"

#include <ATen/Parallel.h>
#include <c10/util/Exception.h>
#include <dlfcn.h>
#include <torch/csrc/stable/c/shim.h>

#include <atomic>
#include <exception>

namespace tc {
namespace {

// OpenMP 5's omp_pause_resource_all(), of the runtime that torch has loaded.
using Pause = int (*)(int kind);

Pause find_pause() {
  return reinterpret_cast<Pause>(dlsym(RTLD_DEFAULT, "omp_pause_resource_all"));
}

// Ends the calling thread's workers. The next parallel loop starts new ones.
PyObject* end_workers(PyObject*, PyObject*) {
  constexpr int kSoft = 1;
  find_pause()(kSoft);
  Py_RETURN_NONE;
}

PyObject* use_one_thread(PyObject*, PyObject*) {
  at::set_num_threads(1);
  Py_RETURN_NONE;
}

}  // namespace

void keep_threads_usable_after_fork() {
  static PyMethodDef before{"end_workers", end_workers, METH_NOARGS, nullptr};
  static PyMethodDef in_child{"use_one_thread", use_one_thread, METH_NOARGS, nullptr};
  const bool can_pause = find_pause() != nullptr;
  const Ref keyword = checked(Py_BuildValue("(s)", can_pause ? "before" : "after_in_child"));
  const Ref hook = checked(PyCFunction_New(can_pause ? &before : &in_child, nullptr));
  call(import_attr("os", "register_at_fork").get(), {hook.get()}, keyword.get());
}

void on_torch_threads(int64_t first, int64_t last, int64_t grain, RangeWork work) {
  // torch's C interface would turn an exception into a status and a line in its log.
  struct Job {
    RangeWork work;
    std::atomic<bool> failed = false;
    std::exception_ptr error = nullptr;
  } job{work};
  const auto run = [](int64_t from, int64_t to, void* context) {
    Job& shared = *static_cast<Job*>(context);
    try {
      shared.work(from, to);
    } catch (...) {
      if (!shared.failed.exchange(true)) shared.error = std::current_exception();
    }
  };
  const auto status = torch_parallel_for(first, last, grain, run, &job);
  if (job.error) std::rethrow_exception(job.error);
  TORCH_CHECK(status == AOTI_TORCH_SUCCESS, "torch could not start its threads");
}

}  // namespace tc
