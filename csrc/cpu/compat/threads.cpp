#include "cpu/compat/threads.h"

#include "cpu/core/python.h"

#include <ATen/Parallel.h>
#include <c10/util/Exception.h>
#include <dlfcn.h>
#include <torch/csrc/stable/c/shim.h>

#include <atomic>
#include <exception>

namespace tc {

void keep_threads_usable_after_fork() {
  // From OpenMP 5, in the runtime that torch has loaded. It ends the calling thread's workers, and
  // the next parallel loop starts new ones.
  static const auto pause =
      reinterpret_cast<int (*)(int kind)>(dlsym(RTLD_DEFAULT, "omp_pause_resource_all"));
  constexpr int kSoft = 1;
  const Ref keyword = checked(Py_BuildValue("(s)", pause ? "before" : "after_in_child"));
  const Ref hook = as_callable([] { pause ? void(pause(kSoft)) : at::set_num_threads(1); });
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
