#include "cpu/scan/naming.h"

#include "cpu/compat/cpython.h"
#include "cpu/compat/torch_python.h"
#include "cpu/core/error.h"

namespace tc {
namespace {

// The scan calls its input "data".
std::string with_name(std::string message, const std::string& name) {
  constexpr std::string_view kItem = "data[";
  size_t at = message.find(kItem);
  if (at == message.npos) return name + ": " + message;
  for (; at != message.npos; at = message.find(kItem, at + name.size())) {
    message.replace(at, kItem.size() - 1, name);
  }
  return message;
}

// Python 3.10 has no notes.
void add_note_to_error(c10::function_ref<std::string()> name) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  Ref owned[] = {Ref::steal(type), Ref::steal(value), Ref::steal(traceback)};
  if (const Ref add_note = optional_attr(value, TC_NAME("add_note"))) {
    const Ref note = checked(PyUnicode_FromFormat("while converting %s", name().c_str()));
    call(add_note.get(), {note.get()});
  }
  PyErr_Restore(owned[0].release(), owned[1].release(), owned[2].release());
}

}  // namespace

void rethrow_with_name(c10::function_ref<std::string()> name) {
  try {
    throw;
  } catch (const Refusal& refusal) {
    throw Refusal{refusal.type, with_name(refusal.message, name()), refusal.dtype_advice};
  } catch (const PythonError&) {
    add_note_to_error(name);
    throw;
  } catch (const std::exception&) {
    set_python_error();
    add_note_to_error(name);
    throw PythonError{};
  }
}

}  // namespace tc
