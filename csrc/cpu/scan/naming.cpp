#include "cpu/scan/naming.h"

#include "cpu/compat/torch_python.h"

namespace tc {

void rethrow_with_note(c10::function_ref<std::string()> note) {
  set_python_error();
  SavedError error;
  add_note(error.exception(), note());
  error.raise();
}

}  // namespace tc
