// Copies a chunk out of a stream whose producer may refill its buffers for the next one.
#pragma once

#include "cpu/read/arrow/chunks.h"

namespace tc {

// Replaces the chunk by one with memory of its own, and releases the original. Only the values that
// its rows use are copied, however large the buffers that it is a slice of. An array of a type that
// ArrowColumn refuses is left empty, and so is each column of a table that `columns` lacks, if that
// is given.
void copy_chunk(PyObject* origin, const ArrowSchema& schema, AutoRelease<ArrowArray>& chunk,
                const Dims* columns);

}  // namespace tc
