// Errors that say which part of a larger input they are about.
#pragma once

#include <c10/util/FunctionRef.h>

#include <string>

namespace tc {

// For the exception that is being handled.
[[noreturn]] void rethrow_with_name(c10::function_ref<std::string()> name);

// Runs `work` on an object that is part of a larger input, and puts its name into any error. Our
// own errors get it in their message, and all others in a note.
template <class Name, class Work>
void naming_errors(const Name& name, const Work& work) {
  try {
    work();
  } catch (...) {
    rethrow_with_name(name);
  }
}

}  // namespace tc
