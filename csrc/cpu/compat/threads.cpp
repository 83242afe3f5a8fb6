#include "cpu/compat/threads.h"

#include <c10/util/Exception.h>
#include <torch/csrc/stable/c/shim.h>

#include <atomic>
#include <exception>

namespace tc {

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
