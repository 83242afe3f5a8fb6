// Compiled once, and included before every .cpp file: parsing torch's headers is most of a build.
// Nothing of ours belongs here, since a change to this header recompiles everything.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <c10/util/SmallVector.h>

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 11
// A SmallVector that grows passes the address of its unfilled inline storage to this function of
// libc10, which only compares the address. GCC assumes a read, and warns of uninitialized memory.
template <>
__attribute__((access(none, 2))) void c10::SmallVectorBase<uint32_t>::grow_pod(const void*, size_t,
                                                                               size_t);
#endif

#include <ATen/core/Tensor.h>

#include <deque>
#include <sstream>
