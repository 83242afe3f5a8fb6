#include "cpu/read/arrow/chunks.h"

#include "cpu/classify/classify.h"
#include "cpu/compat/cpython.h"
#include "cpu/core/error.h"
#include "cpu/read/arrow/column.h"

#include <cerrno>
#include <cstring>
#include <unordered_map>

namespace tc {
namespace {

template <class Struct>
void take(const Source& source, PyObject* capsule, const char* name, AutoRelease<Struct>& out) {
  auto* found = PyCapsule_IsValid(capsule, name)
                    ? static_cast<Struct*>(PyCapsule_GetPointer(capsule, name))
                    : nullptr;
  if (!found || !found->release) {
    refuse(PyExc_ValueError, "the Arrow export of ", source.name(), " gave ", brief_repr(capsule),
           ", but it must give an unused capsule named ", name);
  }
  out.take(*found);
}

// Arrow's interface carries only text. pyarrow puts an exception of a Python producer there, with
// or without a traceback. Returns the line that names the exception's type, or nothing.
std::string_view python_exception_in(std::string_view message) {
  const auto skip_past = [&](std::string_view mark) {
    const size_t found = message.rfind(mark);
    if (found != message.npos) message.remove_prefix(found + mark.size());
    return found != message.npos;
  };
  if (!skip_past("Python exception: ")) return {};
  skip_past("Traceback (most recent call last):\n");
  while (message.starts_with(' '))
    message.remove_prefix(std::min(message.find('\n'), message.size() - 1) + 1);
  return message.substr(0, message.find('\n'));
}

// Ctrl-C and sys.exit() are no failures of the stream, and must not be caught as one.
[[noreturn]] void raise_failure(const Source& source, int status, const std::string& why) {
  check_signals();
  const std::string_view line = python_exception_in(why);
  const std::string_view type = line.substr(0, line.find(':'));
  if (type == "KeyboardInterrupt") {
    PyErr_SetNone(PyExc_KeyboardInterrupt);
    throw PythonError{};
  }
  if (type == "SystemExit") {
    // Only the start of the text has the code in every release: "Unknown error: 3. Detail: ...".
    std::string code = why.substr(0, why.rfind(". Detail: "));
    code.erase(0, std::min(code.find(": "), code.size()) + 2);
    Ref value = code.empty() ? Ref::borrow(Py_None)
                             : Ref::steal(PyLong_FromString(code.c_str(), nullptr, 10));
    PyErr_Clear();
    value ? PyErr_SetObject(PyExc_SystemExit, value.get())
          : PyErr_SetString(PyExc_SystemExit, code.c_str());
    throw PythonError{};
  }
  refuse(status == ENOMEM ? PyExc_MemoryError : PyExc_ValueError, "the Arrow stream of ",
         source.name(), " failed: ", why);
}

// From the address of a buffer to the chunk that last had a slice of it, and that slice's offset.
// If a buffer was only cut into chunks, their offsets rise. If it was refilled, they do not.
using Slices = std::unordered_map<const void*, std::pair<const ArrowArray*, int64_t>>;

bool reuses(const ArrowArray* array, const ArrowArray& chunk, int depth, Slices& seen) {
  if (!array || array->length <= 0 || depth >= kMaxDims) return false;
  if (array->n_buffers > 1 && array->buffers) {
    const auto [slice, is_new] = seen.try_emplace(array->buffers[1], &chunk, array->offset);
    const auto [earlier, offset] = std::exchange(slice->second, {&chunk, array->offset});
    if (!is_new && earlier != &chunk && array->offset <= offset) return true;
  }
  for (int64_t i = 0; array->children && i < array->n_children; ++i) {
    if (reuses(array->children[i], chunk, depth + 1, seen)) return true;
  }
  return false;
}

}  // namespace

std::unique_ptr<ArrowChunks> take_arrow_array(const Source& source, PyObject* method) {
  const Ref pair = call(method);
  if (!PyTuple_Check(pair.get()) || PyTuple_GET_SIZE(pair.get()) != 2) {
    refuse(PyExc_ValueError, "__arrow_c_array__ of ", source.name(), " returned ",
           brief_repr(pair.get()), ", but it must return two capsules");
  }
  auto chunks = std::make_unique<ArrowChunks>();
  take(source, PyTuple_GET_ITEM(pair.get(), 0), "arrow_schema", chunks->schema);
  take(source, PyTuple_GET_ITEM(pair.get(), 1), "arrow_array", chunks->arrays.emplace_back());
  return chunks;
}

bool is_one_shot(PyObject* producer) {
  return !optional_attr(producer, TC_NAME("__len__"));
}

std::unique_ptr<ArrowChunks> fetch_chunks(const Source& source, PyObject* method, SchemaCheck check,
                                          ChunkVisitor on_arrival) {
  auto chunks = std::make_unique<ArrowChunks>();
  AutoRelease<ArrowArrayStream> stream;
  take(source, call(method).get(), "arrow_array_stream", stream);
  const auto fetch = [&](auto callback, auto* out) {
    if (!callback) ArrowColumn(source.origin.get()).malformed("a callback is missing");
    // The producer may wait for threads that need the GIL.
    const int status = (GilRelease(), park_on_shutdown([&] { return callback(&stream, out); }));
    if (status == 0) return;
    const char* why = stream.get_last_error ? stream.get_last_error(&stream) : nullptr;
    raise_failure(source, status, why ? why : std::strerror(status));
  };
  fetch(stream.get_schema, &chunks->schema);
  if (check) check(chunks->schema);
  for (;;) {
    check_signals();
    AutoRelease<ArrowArray>& chunk = chunks->arrays.emplace_back();
    fetch(stream.get_next, &chunk);
    if (!chunk.release) break;
    if (on_arrival) on_arrival(chunks->schema, chunk);
  }
  chunks->arrays.pop_back();
  return chunks;
}

// The tables of the libraries that we know hold all their chunks at once, and need no search.
bool may_be_refilled(PyObject* producer, const ArrowChunks& chunks) {
  Slices seen;
  return chunks.arrays.size() > 1 && !classify(producer).library->tabular &&
         std::any_of(chunks.arrays.begin(), chunks.arrays.end(),
                     [&](const ArrowArray& chunk) { return reuses(&chunk, chunk, 0, seen); });
}

}  // namespace tc
