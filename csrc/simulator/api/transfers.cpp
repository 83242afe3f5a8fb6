// Calls that copy and fill.
#include "simulator/driver/transfers.h"

#include "simulator/driver/entry_points.h"
#include "simulator/driver/modules.h"

using namespace sim;

namespace {

constexpr cudaMemcpyKind kUp = cudaMemcpyHostToDevice, kDown = cudaMemcpyDeviceToHost,
                         kAcross = cudaMemcpyDeviceToDevice, kAny = cudaMemcpyDefault;

void copy_now(const void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  copy({to}, {from}, {size}, kind, nullptr, Call::Blocking);
}

void copy_later(const void* to, const void* from, size_t size, cudaMemcpyKind kind,
                cudaStream_t stream) {
  copy({to}, {from}, {size}, kind, stream, Call::Async);
}

template <class Item>
void fill_items(void* to, Item value, size_t count, cudaStream_t stream, Call call) {
  fill({to}, value, sizeof(Item), {count * sizeof(Item)}, stream, call);
}

void* in_symbol(const void* symbol, size_t offset, size_t size) {
  const ptx::Variable variable = variable_of(symbol);
  require(offset <= variable.size && size <= variable.size - offset);
  return pointer(variable.address + offset);
}

}  // namespace

// clang-format off
RUNTIME(cudaMemcpy, AnyContext, (void* to, void* from, size_t size, cudaMemcpyKind kind), copy_now(to, from, size, kind))
DRIVER(cuMemcpy, Context, (void* to, void* from, size_t size), copy_now(to, from, size, kAny))
DRIVER(cuMemcpyHtoD_v2, Context, (void* to, void* from, size_t size), copy_now(to, from, size, kUp))
DRIVER(cuMemcpyDtoH_v2, Context, (void* to, void* from, size_t size), copy_now(to, from, size, kDown))
DRIVER(cuMemcpyDtoD_v2, Context, (void* to, void* from, size_t size), copy_now(to, from, size, kAcross))
RUNTIME(cudaMemcpyPeer, AnyContext, (void* to, int, void* from, int, size_t size), copy_now(to, from, size, kAcross))
DRIVER(cuMemcpyPeer, Context, (void* to, CUcontext, void* from, CUcontext, size_t size), copy_now(to, from, size, kAcross))

RUNTIME(cudaMemcpyAsync, AnyContext, (void* to, void* from, size_t size, cudaMemcpyKind kind, cudaStream_t stream),
    copy_later(to, from, size, kind, stream))
DRIVER(cuMemcpyAsync, Permission, (void* to, void* from, size_t size, CUstream stream),
    copy_later(to, from, size, kAny, stream))
DRIVER(cuMemcpyHtoDAsync_v2, Permission, (void* to, void* from, size_t size, CUstream stream),
    copy_later(to, from, size, kUp, stream))
DRIVER(cuMemcpyDtoHAsync_v2, Permission, (void* to, void* from, size_t size, CUstream stream),
    copy_later(to, from, size, kDown, stream))
DRIVER(cuMemcpyDtoDAsync_v2, Permission, (void* to, void* from, size_t size, CUstream stream),
    copy_later(to, from, size, kAcross, stream))
RUNTIME(cudaMemcpyPeerAsync, AnyContext, (void* to, int, void* from, int, size_t size, cudaStream_t stream),
    copy_later(to, from, size, kAcross, stream))
DRIVER(cuMemcpyPeerAsync, Permission, (void* to, CUcontext, void* from, CUcontext, size_t size, CUstream stream),
    copy_later(to, from, size, kAcross, stream))

RUNTIME(cudaMemcpy2D, AnyContext,
    (void* to, size_t to_pitch, void* from, size_t from_pitch, size_t width, size_t rows, cudaMemcpyKind kind),
    copy({to, to_pitch}, {from, from_pitch}, {width, rows}, kind, nullptr, Call::Blocking))
RUNTIME(cudaMemcpy2DAsync, AnyContext,
    (void* to, size_t to_pitch, void* from, size_t from_pitch, size_t width, size_t rows, cudaMemcpyKind kind,
     cudaStream_t stream),
    copy({to, to_pitch}, {from, from_pitch}, {width, rows}, kind, stream, Call::Async))

RUNTIME(cudaMemcpyToSymbol, AnyContext, (void* symbol, void* from, size_t size, size_t offset, cudaMemcpyKind kind),
    copy_now(in_symbol(symbol, offset, size), from, size, kind))
RUNTIME(cudaMemcpyFromSymbol, AnyContext, (void* to, void* symbol, size_t size, size_t offset, cudaMemcpyKind kind),
    copy_now(to, in_symbol(symbol, offset, size), size, kind))
RUNTIME(cudaMemcpyToSymbolAsync, AnyContext,
    (void* symbol, void* from, size_t size, size_t offset, cudaMemcpyKind kind, cudaStream_t stream),
    copy_later(in_symbol(symbol, offset, size), from, size, kind, stream))
RUNTIME(cudaMemcpyFromSymbolAsync, AnyContext,
    (void* to, void* symbol, size_t size, size_t offset, cudaMemcpyKind kind, cudaStream_t stream),
    copy_later(to, in_symbol(symbol, offset, size), size, kind, stream))

BOTH(cuMemsetD8_v2, cudaMemset, Context, (void* to, uint8_t value, size_t count),
    fill_items(to, value, count, nullptr, Call::Blocking))
DRIVER(cuMemsetD16_v2, Context, (void* to, uint16_t value, size_t count),
    fill_items(to, value, count, nullptr, Call::Blocking))
DRIVER(cuMemsetD32_v2, Context, (void* to, uint32_t value, size_t count),
    fill_items(to, value, count, nullptr, Call::Blocking))
BOTH(cuMemsetD8Async, cudaMemsetAsync, Permission, (void* to, uint8_t value, size_t count, cudaStream_t stream),
    fill_items(to, value, count, stream, Call::Async))
DRIVER(cuMemsetD16Async, Permission, (void* to, uint16_t value, size_t count, CUstream stream),
    fill_items(to, value, count, stream, Call::Async))
DRIVER(cuMemsetD32Async, Permission, (void* to, uint32_t value, size_t count, CUstream stream),
    fill_items(to, value, count, stream, Call::Async))
BOTH(cuMemsetD2D8_v2, cudaMemset2D, Context, (void* to, size_t pitch, uint8_t value, size_t width, size_t rows),
    fill({to, pitch}, value, 1, {width, rows}, nullptr, Call::Blocking))
BOTH(cuMemsetD2D8Async, cudaMemset2DAsync, Permission,
    (void* to, size_t pitch, uint8_t value, size_t width, size_t rows, cudaStream_t stream),
    fill({to, pitch}, value, 1, {width, rows}, stream, Call::Async))
// clang-format on
