// One reader per protocol. Each fills the source and returns true, or returns false if the object
// does not offer the protocol. Readers check what they parse, and decide nothing.
#pragma once

#include "cpu/classify/classify.h"
#include "cpu/core/error.h"
#include "cpu/read/source.h"

namespace tc {

#define TC_ROW(Id, attribute, name, reader) bool reader(Source& source, const ReadOptions& options);
TC_FOR_EACH_PROTOCOL(TC_ROW)
#undef TC_ROW

void read_ndarray(Source& source, PyObject* array);

// Waits for a device that may be writing to the memory, if the array's library knows of that.
// Raises if the array has a mask that hides an element.
void prepare_host_read(const Source& source, PyObject* array);

void read_capsule(Source& source, PyObject* capsule);
bool is_dlpack_capsule(PyObject* object);

// The CUDA device that the object's __dlpack_device__ names, if any.
std::optional<c10::DeviceIndex> ask_dlpack_device(Source& source);

// What DLPack cannot say of a device array. The array's device has to be current. An interface that
// is missing or fails says nothing, since it is not the protocol being read.
struct CudaInterfaceFacts {
  bool states_stream = false;  // if so, kNoStream means that no work is pending
  Stream stream = kNoStream;
  bool readonly = false;
};
CudaInterfaceFacts peek_cuda_array_interface(const Source& source);

// For a dict that came without its object.
void read_cuda_array_interface_dict(Source& source);
void read_array_interface_dict(Source& source);

// Takes `count` elements from the bytes of a buffer, whatever its format, or all if it is -1.
void read_raw_bytes(Source& source, ScalarType dtype, int64_t count, int64_t offset);

// Whether the object is bytes, a bytearray or an mmap, or a plain memoryview of one.
bool is_untyped_bytes(PyObject* object);

// The last step of every reader of memory: completes and checks the layout, and names the protocol.
Extent finish_view(Source& source, const char* protocol);

// Raises ValueError: "the `what` of (the source's type) `why`".
template <class... Parts>
[[noreturn]] void refuse_malformed(const Source& source, const char* what, const Parts&... why) {
  refuse(PyExc_ValueError, "the ", what, " of ", source.name(), " ", why...);
}

// Raises unless `ndim` is a number of axes that we take.
void check_ndim(const Source& source, const char* protocol, int64_t ndim);

// Gives the source the form Parts, for a table whose strips are complete. `wanted` is the dtype
// that the caller has asked for.
void describe_table(Source& source, std::unique_ptr<Parts> table, int64_t rows, int64_t width,
                    std::optional<ScalarType> wanted);

// Gives the source the form Parts. Its view has the dtype and the shape already.
void describe_parts(Source& source, std::unique_ptr<Parts> parts);

// The first format in the buffer reader's table that names the dtype, for exports. Null if none.
const char* buffer_format(const DType& dtype);

// Reads the first of the object's protocols that works. False if it turns out to offer none.
bool read_protocols(Source& source, const ReadOptions& options, const TypeInfo& info);

// Whether a view was read from an object whose protocols may disagree.
bool others_may_know_better(const Source& source, const TypeInfo& info);

// For a view that was read through an interface or a buffer. Those cannot name bfloat16 or float8,
// so a library offers another dtype of that size there, and the true one through DLPack.
void take_dtype_from_dlpack(Source& source, const TypeInfo& info);

// Reads the object through its Library's `adapt`. False if that leaves it to the protocols.
bool read_adapted(Source& source, const ReadOptions& options, PyObject* adapt);

// For an ndarray that an adapter has given as a part of the source. Raises if it is anything else.
ForeignView view_of_ndarray(const Source& source, PyObject* array);

// For a part that does not fit the source's shape.
[[noreturn]] void refuse_part(const Source& source);

inline constexpr char kRegistered[] = "registered";

// Reads the object through the functions registered for its type. False if each of them passes.
bool read_registered(Source& source, const ReadOptions& options, const Registered& functions);

// Empty if no shape function answers.
std::optional<Dims> declared_shape(PyObject* object, const Registered& functions);

}  // namespace tc
