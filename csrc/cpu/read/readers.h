// One reader per protocol. Each fills the source and returns true, or returns false if the object
// does not offer the protocol. Readers check what they parse, and decide nothing.
#pragma once

#include "cpu/read/source.h"

namespace tc {

bool read_cuda_array_interface(Source& source, const Request& request);
bool read_array_interface(Source& source, const Request& request);
bool read_arrow_array(Source& source, const Request& request);
bool read_arrow_stream(Source& source, const Request& request);
bool read_buffer(Source& source, const Request& request);
bool read_dlpack(Source& source, const Request& request);
bool read_array_struct(Source& source, const Request& request);
bool read_array_method(Source& source, const Request& request);

void read_ndarray(Source& source, PyObject* array);
void read_capsule(Source& source, PyObject* capsule);
bool is_dlpack_capsule(PyObject* object);

// For a dict that came without its object.
void read_cuda_array_interface_dict(Source& source);
void read_array_interface_dict(Source& source);

// Takes `count` elements from the bytes of a buffer, whatever its format, or all if it is -1.
void read_raw_bytes(Source& source, ScalarType dtype, int64_t count, int64_t offset);

// Whether the object is bytes, a bytearray or an mmap, or a plain memoryview of one.
bool is_untyped_bytes(PyObject* object);

// The last step of every reader of memory: completes and checks the layout, and names the protocol.
Extent finish_view(Source& source, const char* protocol);

// Raises unless `ndim` is a number of axes that we take.
void check_ndim(const Source& source, const char* protocol, int64_t ndim);

}  // namespace tc
