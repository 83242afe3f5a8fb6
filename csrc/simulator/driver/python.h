// What the driver asks of the interpreter. It is also loaded into programs that have none.
#pragma once

#include <pthread.h>

#include <functional>

namespace sim::python {

// Whether Python runs, or has run, code on this thread.
bool knows_this_thread();
bool is_shutting_down();
// Whether this thread holds the GIL, and `other` has asked for it.
bool keeps_gil_from(pthread_t other);
// For a thread that holds the GIL.
void without_gil(const std::function<void()>& action);
// After the interpreter has shut down, and before any library's static destructors.
void at_exit(void (*function)());

}  // namespace sim::python
