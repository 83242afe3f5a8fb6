// What is known of a device array apart from the protocol that carries it.
#pragma once

#include "cpu/classify/classify.h"
#include "cpu/device/cuda.h"
#include "cpu/read/source.h"

namespace tc {

// Reads one of our own CUDA exports without its protocols, and is false for any other object. Going
// through __cuda_array_interface__ would hold the memory for an unknown consumer's streams.
bool read_own_export(Source& source, const char* protocol);

// Gives a finished view the device of its pointer. Raises if it reaches outside of its allocation.
void place_on_device(Source& source, const DevicePointer& found);

// Sets `view.backing` to the tensor's storage that `array` was made over, if any, and else to
// `array` and its library's `allocation` function. The view's owner must keep `array` alive.
void find_backing(ForeignView& view, PyObject* array);

// The stream that the object's library is working on, for an array on `device`. kNoStream if the
// library is not known to have one.
Stream library_stream(const Source& source, c10::DeviceIndex device);

// Completes the stream that the view's protocol declared, if any, by the library's record: CuPy
// works on its current stream, and Numba launches on the default stream whatever an array says.
void apply_stream_quirks(Source& source, const Library& library);

}  // namespace tc
