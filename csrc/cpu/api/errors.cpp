// Lets the package's Python code add to the errors of the conversions that it runs.
#include "cpu/api/arguments.h"
#include "cpu/api/functions.h"

namespace tc {
namespace {

// By the values of Remedy. _C.pyi has the same names.
constexpr const char* kRemedyNames[] = {"other", "wider dtype", "state dtype", "allow rounding",
                                        "pad"};

void renumber(Refusal& refusal, PyObject* rows) {
  for (Phrase& phrase : refusal.found) {
    Path* path = std::get_if<Path>(&phrase);
    if (!path || path->indices.empty() || path->indices[0] >= PyObject_Length(rows)) continue;
    const Ref row = checked(PySequence_GetItem(rows, path->indices[0]));
    path->indices[0] = *parse_integer(row.get(), "a row");
  }
}

Ref locate_error(PyObject*, Call arguments) {
  static const Signature<4> signature("locate_error", 1, 4, {"error", "part", "advice", "rows"});
  const auto [error, part, advice, rows] = signature.parse(arguments);
  if (std::optional<Refusal> refusal = refusal_in(error)) {
    if (rows) renumber(*refusal, rows);
    if (part) refusal->label(utf8(part));
    if (advice) {
      const Ref words = checked(PyObject_CallFunction(
          advice, "ss", kRemedyNames[static_cast<int>(refusal->remedy)], refusal->advice.c_str()));
      refusal->advice = utf8(words.get());
    }
    store_refusal(*refusal, error);
  } else if (part) {
    add_note(error, text("while converting ", utf8(part)));
  }
  return Ref::borrow(Py_None);
}

Ref raise_if_out_of_memory(PyObject*, Call call) {
  static const Signature<1> signature("raise_if_out_of_memory", 1, 1, {"error"});
  PyObject* error = signature.parse(call)[0];
  PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(error)), error);
  name_lack_of_memory();
  swallow_only(PyExc_RuntimeError);
  return Ref::borrow(Py_None);
}

}  // namespace

PyMethodDef* error_functions() {
  static PyMethodDef table[] = {
      method<locate_error>("locate_error", "Say which part of an input an error is about."),
      method<raise_if_out_of_memory>(
          "raise_if_out_of_memory",
          "MemoryError for torch's RuntimeError, if that is what it means."),
      {}};
  return table;
}

}  // namespace tc
