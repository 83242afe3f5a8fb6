// torch's pool of threads.
#pragma once

#include <c10/util/FunctionRef.h>

#include <cstdint>

namespace tc {

using RangeWork = c10::function_ref<void(int64_t, int64_t)>;

// As at::parallel_for, but with the OpenMP that torch was built with. at::parallel_for is compiled
// into its caller, so under clang it would mix two runtimes that know nothing of each other.
void on_torch_threads(int64_t first, int64_t last, int64_t grain, RangeWork work);

// GNU OpenMP's workers do not exist in a forked child, whose first parallel loop then waits for
// them for good. This ends them before each fork. With a runtime that cannot, the child gets one
// thread.
void keep_threads_usable_after_fork();

}  // namespace tc
