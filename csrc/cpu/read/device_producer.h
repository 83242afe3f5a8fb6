// What is known of a device array apart from the protocol that carries it.
#pragma once

#include "cpu/classify/classify.h"
#include "cpu/device/cuda.h"
#include "cpu/read/source.h"

namespace tc {

// False unless the object is an export of a CUDA tensor. Reading one directly keeps it from holding
// its memory for a consumer that it does not know.
bool read_own_export(Source& source, const char* protocol);

// Gives a finished view the device of its pointer. Raises if it reaches outside of its allocation.
void place_on_device(Source& source, const DevicePointer& found);

// Sets the backing of a view whose owner holds `array`: a library's array, or any other object that
// keeps the device memory alive.
void find_backing(ForeignView& view, PyObject* array);

// The stream that the object's library is working on, for an array on `device`. kNoStream if the
// library is not known to have one.
Stream library_stream(const Source& source, c10::DeviceIndex device);

// For a device view that has been read, with the stream that its protocol declared, if any.
void apply_stream_quirks(Source& source, const Library& library);

}  // namespace tc
