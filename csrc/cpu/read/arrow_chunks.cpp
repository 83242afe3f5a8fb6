#include "cpu/read/arrow_chunks.h"

#include "cpu/core/error.h"
#include "cpu/read/arrow_column.h"

#include <cstring>

namespace tc {
namespace {

template <class Struct>
void take(const Source& source, PyObject* capsule, const char* name, AutoRelease<Struct>& out) {
  auto* found = PyCapsule_IsValid(capsule, name)
                    ? static_cast<Struct*>(PyCapsule_GetPointer(capsule, name))
                    : nullptr;
  if (!found || !found->release) {
    refuse(PyExc_ValueError, "the Arrow export of ", type_name(source.origin.get()), " gave ",
           brief_repr(capsule), ", but it must give an unused capsule named ", name);
  }
  out.take(*found);
}

}  // namespace

std::unique_ptr<ArrowChunks> take_arrow_array(const Source& source, PyObject* method) {
  const Ref pair = call(method);
  if (!PyTuple_Check(pair.get()) || PyTuple_GET_SIZE(pair.get()) != 2) {
    refuse(PyExc_ValueError, "__arrow_c_array__ of ", type_name(source.origin.get()), " returned ",
           brief_repr(pair.get()), ", but it must return two capsules");
  }
  auto chunks = std::make_unique<ArrowChunks>();
  take(source, PyTuple_GET_ITEM(pair.get(), 0), "arrow_schema", chunks->schema);
  take(source, PyTuple_GET_ITEM(pair.get(), 1), "arrow_array", chunks->arrays.emplace_back());
  return chunks;
}

std::unique_ptr<ArrowChunks> take_arrow_stream(const Source& source, PyObject* method) {
  return take_arrow_stream(source, method, [](const ArrowSchema&) {});
}

std::unique_ptr<ArrowChunks> take_arrow_stream(const Source& source, PyObject* method,
                                               c10::function_ref<void(const ArrowSchema&)> check) {
  auto chunks = std::make_unique<ArrowChunks>();
  AutoRelease<ArrowArrayStream> stream;
  take(source, call(method).get(), "arrow_array_stream", stream);
  const auto fetch = [&](auto callback, auto* out) {
    if (!callback) ArrowColumn(type_name(source.origin.get())).malformed("a callback is missing");
    // The producer may wait for threads that need the GIL.
    const int status = (GilRelease(), park_on_shutdown([&] { return callback(&stream, out); }));
    if (status == 0) return;
    const char* why = stream.get_last_error ? stream.get_last_error(&stream) : nullptr;
    refuse(PyExc_ValueError, "the Arrow stream of ", type_name(source.origin.get()),
           " failed: ", why ? why : std::strerror(status));
  };
  fetch(stream.get_schema, &chunks->schema);
  check(chunks->schema);
  do {
    check_signals();
    fetch(stream.get_next, &chunks->arrays.emplace_back());
  } while (chunks->arrays.back().release);
  chunks->arrays.pop_back();
  return chunks;
}

}  // namespace tc
