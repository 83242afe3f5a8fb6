// Takes the structures over from an Arrow producer.
#pragma once

#include "cpu/core/arrow_abi.h"
#include "cpu/read/source.h"

#include <c10/util/FunctionRef.h>

#include <deque>

namespace tc {

// A structure that we have taken over, and release once, with the GIL.
template <class Struct>
struct AutoRelease : Struct {
  AutoRelease() : Struct{} {}
  AutoRelease(const AutoRelease&) = delete;
  ~AutoRelease() {
    const auto release = [](void* self) {
      static_cast<Struct*>(self)->release(static_cast<Struct*>(self));
    };
    if (this->release) run_deleter(release, static_cast<Struct*>(this));
  }

  // Moves the structure here, as the interface allows. This one must be empty.
  void take(Struct& other) {
    static_cast<Struct&>(*this) = other;
    other.release = nullptr;
  }
};

struct ArrowChunks {
  AutoRelease<ArrowSchema> schema;
  std::deque<AutoRelease<ArrowArray>> arrays;
};

// `method` is the object's __arrow_c_array__.
std::unique_ptr<ArrowChunks> take_arrow_array(const Source& source, PyObject* method);

// `method` is its __arrow_c_stream__. The stream is read to its end.
std::unique_ptr<ArrowChunks> take_arrow_stream(const Source& source, PyObject* method);

// The same, but `check` sees the schema first. If it throws, no chunk has been consumed.
std::unique_ptr<ArrowChunks> take_arrow_stream(const Source& source, PyObject* method,
                                               c10::function_ref<void(const ArrowSchema&)> check);

}  // namespace tc
