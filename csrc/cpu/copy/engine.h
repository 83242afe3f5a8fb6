// Runs a CopyJob on the host.
#pragma once

#include "cpu/copy/job.h"

namespace tc {

// Called with the GIL. A long copy releases it, uses torch's threads and can be interrupted.
void copy_on_host(CopyJob job);

}  // namespace tc
