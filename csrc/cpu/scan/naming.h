// Errors that say which part of a larger input they are about.
#pragma once

#include "cpu/core/error.h"

#include <c10/util/FunctionRef.h>

namespace tc {

// Rethrows the exception that is being handled, which is no Refusal, with a note.
[[noreturn]] void rethrow_with_note(c10::function_ref<std::string()> note);

// Runs `work` on a part of a larger input. `place` gives that part's name or its Path, which then
// goes into the record of a Refusal, or into a note of any other error.
template <class Place, class Work>
void naming_errors(const Place& place, const Work& work) {
  try {
    work();
  } catch (Refusal& refusal) {
    refusal.locate(place());
    throw;
  } catch (...) {
    rethrow_with_note([&] { return "while converting " + words_of(place(), "rows"); });
  }
}

}  // namespace tc
