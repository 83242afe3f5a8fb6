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

// Whether the object's stream can be read only once. What has a length is a container, and can give
// its stream again.
bool is_one_shot(PyObject* producer);

// `method` is the __arrow_c_stream__ of `producer`. The stream is read to its end, and each chunk
// keeps the values that it came with.
//
// `check` sees the schema first. If it throws, no chunk has been consumed. It may fill in
// `columns`, the only ones of a table that will be read.
std::unique_ptr<ArrowChunks> take_arrow_stream(
    const Source& source, PyObject* producer, PyObject* method,
    c10::function_ref<void(const ArrowSchema&)> check = nullptr, const Dims* columns = nullptr);

}  // namespace tc
