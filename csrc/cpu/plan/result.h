// The rules on the result's device, dtype, size and strides. Arrays and Python data share them.
#pragma once

#include "cpu/read/source.h"

namespace tc {

// Where the result goes, for data that is on `source`. An accelerator gets its index.
c10::Device target_device(const Request& request, c10::Device source);

// Where nested data is, given the device `so_far` and that of one more array in it. Raises if they
// are two accelerators.
c10::Device common_device(c10::Device so_far, c10::Device next);

// Raises MemoryError for more than this machine's memory and swap.
void check_fits_host(IntArrayRef shape, ScalarType dtype);
[[noreturn]] void out_of_memory(IntArrayRef shape, ScalarType dtype);

// Whether memory with these strides, in multiples of `unit`, has to be copied to get the requested
// ones. Raises if no copy can have them.
bool needs_restride(const Request& request, IntArrayRef shape, IntArrayRef strides, int64_t unit);

// Raises unless the result of a cast, or of Python data, can have this dtype.
void check_target_dtype(ScalarType dtype);
void check_requires_grad(const Request& request, ScalarType dtype);

// Raises if the source is foreign memory whose elements hold several values, as those of float4 do.
// Only a conversion of the whole array can take those.
void check_unpacked(const Source& source);

// stack()'s `dim` as an axis of the result.
int64_t stack_axis(int64_t dim, int64_t ndim);

}  // namespace tc
