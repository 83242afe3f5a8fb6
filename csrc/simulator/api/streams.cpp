// Calls on streams and events.
#include "simulator/driver/streams.h"

#include "simulator/driver/entry_points.h"
#include "simulator/driver/host_functions.h"
#include "simulator/driver/scheduler.h"

using namespace sim;

namespace {

using Callback = void (*)(cudaStream_t, int status, void* argument);

bool elapsed_time(float* out, const Event& start, const Event& end) {
  require(start.time && end.time && start.device == end.device, cudaErrorInvalidResourceHandle);
  if (!is_done(start) || !is_done(end)) return false;
  put(out, std::chrono::duration<float, std::milli>(*end.time - *start.time).count());
  return true;
}

void add_callback(cudaStream_t stream, Callback callback, void* argument) {
  require(!stream_of(stream).capture, cudaErrorStreamCaptureUnsupported);
  launch_host_function(stream, [=] { callback(stream, cudaSuccess, argument); });
}

}  // namespace

// clang-format off
RUNTIME(cudaStreamCreate, AnyContext, (cudaStream_t* out), put(out, create_stream(0, 0)))
BOTH(cuStreamCreate, cudaStreamCreateWithFlags, Context, (cudaStream_t* out, unsigned flags),
    put(out, create_stream(flags, 0)))
BOTH(cuStreamCreateWithPriority, cudaStreamCreateWithPriority, Context, (cudaStream_t* out, unsigned flags, int priority),
    put(out, create_stream(flags, priority)))
BOTH(cuStreamDestroy_v2, cudaStreamDestroy, Permission, (cudaStream_t stream), destroy_stream(stream))
BOTH(cuStreamGetFlags, cudaStreamGetFlags, Start, (cudaStream_t stream, unsigned* flags),
    put(flags, stream_of(stream).blocking ? cudaStreamDefault : cudaStreamNonBlocking))
BOTH(cuStreamGetPriority, cudaStreamGetPriority, Start, (cudaStream_t stream, int* priority),
    put(priority, stream_of(stream).priority))
BOTH(cuStreamGetId, cudaStreamGetId, Start, (cudaStream_t stream, unsigned long long* id), put(id, stream_of(stream).id))
BOTH(cuStreamGetDevice, cudaStreamGetDevice, Start, (cudaStream_t stream, int* device),
    put(device, stream_of(stream).device))
DRIVER(cuStreamGetCtx, Start, (CUstream stream, CUcontext* out), put(out, context_of(stream_of(stream).device)))
DRIVER(cuStreamGetCtx_v2, Start, (CUstream stream, CUcontext* out, void** green),
    put(out, context_of(stream_of(stream).device)); put(green, nullptr))

BOTH(cuStreamQuery, cudaStreamQuery, Permission, (cudaStream_t stream), return is_done(stream))
BOTH(cuStreamSynchronize, cudaStreamSynchronize, Permission, (cudaStream_t stream), synchronize(stream))
BOTH(cuStreamWaitEvent, cudaStreamWaitEvent, Permission, (cudaStream_t stream, CUevent event, unsigned flags),
    if (flags) throw Refusal{not_simulated("a graph's wait for an external event")};
    wait(stream, event_of(event)))
BOTH(cuLaunchHostFunc, cudaLaunchHostFunc, Permission, (cudaStream_t stream, cudaHostFn_t function, void* argument),
    launch_host_function(stream, [=] { function(argument); }))
BOTH(cuStreamAddCallback, cudaStreamAddCallback, Permission,
    (cudaStream_t stream, Callback callback, void* argument, unsigned),
    add_callback(stream, callback, argument))

RUNTIME(cudaEventCreate, AnyContext, (CUevent* out), put(out, create_event(0)))
BOTH(cuEventCreate, cudaEventCreateWithFlags, Context, (CUevent* out, unsigned flags), put(out, create_event(flags)))
BOTH(cuEventDestroy_v2, cudaEventDestroy, Permission, (CUevent event), destroy_event(event))
BOTH(cuEventRecord, cudaEventRecord, Permission, (CUevent event, cudaStream_t stream), record(event_of(event), stream))
BOTH(cuEventRecordWithFlags, cudaEventRecordWithFlags, Permission, (CUevent event, cudaStream_t stream, unsigned flags),
    if (flags) throw Refusal{not_simulated("a graph's record of an external event")};
    record(event_of(event), stream))
BOTH(cuEventQuery, cudaEventQuery, Permission, (CUevent event), return is_done(event_of(event)))
BOTH(cuEventSynchronize, cudaEventSynchronize, Permission, (CUevent event), synchronize(event_of(event)))
BOTH(cuEventElapsedTime, cudaEventElapsedTime, Permission, (float* out, CUevent start, CUevent end),
    return elapsed_time(out, event_of(start), event_of(end)))
BOTH(cuEventElapsedTime_v2, cudaEventElapsedTime_v2, Permission, (float* out, CUevent start, CUevent end),
    return elapsed_time(out, event_of(start), event_of(end)))
// clang-format on
