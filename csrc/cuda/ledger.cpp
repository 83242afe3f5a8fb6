#include "cuda/ledger.h"

#include "cuda/runtime.h"

namespace tc::cuda {
namespace {

// Empty if the library does not know the allocation, or cannot be asked on this thread.
AddressRange ask_library(const Backing& backing) {
  unsigned long long begin = 0;
  long long size = 0;
  const auto ask = [&] {
    const Ref answer = Ref::steal(PyObject_CallOneArg(backing.measure, backing.array));
    if (answer && answer.get() != Py_None) PyArg_ParseTuple(answer.get(), "KL", &begin, &size);
    if (PyErr_Occurred()) PyErr_WriteUnraisable(backing.measure);
  };
  if (backing.measure) try_with_gil(ask);
  return {begin, size};
}

}  // namespace

Footprint measure(AddressRange range, const Backing& backing) {
  Footprint footprint{ask_library(backing)};
  if (footprint.buffer.size < range.size) {
    const AddressRange whole =
        describe_pointer(reinterpret_cast<const void*>(range.begin)).allocation;
    footprint.buffer = whole.size >= range.size && whole.size <= hold_cap() ? whole : range;
    if (whole.size > hold_cap()) footprint.arena = whole.begin;
  }
  // The program may be about to allocate its like, which has to fit beside it.
  size_t free = 0, total = 0;
  if (footprint.buffer.size > hold_cap() && succeeded(cudaMemGetInfo(&free, &total))) {
    footprint.room = static_cast<int64_t>(free);
  }
  return footprint;
}

void Ledger::add(const Footprint& footprint) {
  Entry& entry = buffers_[footprint.buffer.begin];
  const int64_t growth = std::max<int64_t>(footprint.buffer.size - entry.size, 0);
  entry = {entry.size + growth, entry.holds + 1};
  bytes_ += growth;
  if (footprint.arena) ++arenas_[footprint.arena];
}

void Ledger::remove(const Footprint& footprint) {
  if (const auto entry = buffers_.find(footprint.buffer.begin); --entry->second.holds == 0) {
    bytes_ -= entry->second.size;
    buffers_.erase(entry);
  }
  if (footprint.arena && --arenas_[footprint.arena] == 0) arenas_.erase(footprint.arena);
}

}  // namespace tc::cuda
