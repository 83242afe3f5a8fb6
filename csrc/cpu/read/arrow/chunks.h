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

// Whether the object's stream can be read only once. An object with __len__ is taken for a
// container, which gives a new stream each time.
bool is_one_shot(PyObject* producer);

using SchemaCheck = c10::function_ref<void(const ArrowSchema&)>;
using ChunkVisitor = c10::function_ref<void(const ArrowSchema&, AutoRelease<ArrowArray>&)>;

// Fetches all chunks of the stream that `method`, an __arrow_c_stream__, gives. If `check` throws,
// no chunk has been fetched. `on_arrival` sees each chunk before the next is asked for.
std::unique_ptr<ArrowChunks> fetch_chunks(const Source& source, PyObject* method,
                                          SchemaCheck check = nullptr,
                                          ChunkVisitor on_arrival = nullptr);

// Whether two chunks have values at one address, as they do if the producer has refilled one buffer
// for each. All but the last may then have been overwritten. A shared dictionary does not count.
bool may_be_refilled(PyObject* producer, const ArrowChunks& chunks);

}  // namespace tc
