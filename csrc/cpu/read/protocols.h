// Which of an object's protocols is read, and what is taken from the others.
#pragma once

#include "cpu/classify/classify.h"
#include "cpu/read/source.h"

namespace tc {

// False if the object turns out to offer none.
bool read_protocols(Source& source, const ReadOptions& options, const TypeInfo& info);

// For a view that was read through an interface or a buffer. Those cannot name bfloat16 or float8,
// so a library offers another dtype of that size there, and the true one through DLPack.
void take_dtype_from_dlpack(Source& source, const TypeInfo& info);

}  // namespace tc
