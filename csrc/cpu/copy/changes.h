// Writes a copy back to where it came from, without undoing what others have written there since.
#pragma once

#include "cpu/copy/job.h"

namespace tc {

// Stores the elements of the job's source whose bits differ from those of `before`, which has the
// source's layout. No other byte of the destination is read or written, so other threads may be
// writing to those. The destination may be misaligned, and an element has at most 8 bytes.
void store_changes(CopyJob job, const char* before);

}  // namespace tc
