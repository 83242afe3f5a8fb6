// Runs a CopyJob on the host.
#pragma once

#include "cpu/copy/job.h"

namespace tc {

// Called with the GIL. A long copy releases it, uses torch's threads and can be interrupted.
void copy_on_host(CopyJob job);

// The job once for each source, with its result `dst_step` bytes further each time. Where those
// results interleave, they are written block by block, so that a block stays in the cache.
void copy_each_on_host(CopyJob job, c10::ArrayRef<const char*> sources, int64_t dst_step);

}  // namespace tc
