// Compiled once, and included before every unit: parsing torch's headers is most of a build.
// Nothing of ours belongs here, since a change to this header recompiles everything.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <ATen/core/Tensor.h>

#include <deque>
#include <sstream>
