// Deferred streams, events and graph capture, by the rules of the CUDA programming guide.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>

#include "model.h"

namespace sim {
namespace {

auto& streams = *new std::vector<Stream*>;
auto& captures = *new std::vector<Capture*>;

Stream* make_stream(bool blocking, cudaStream_t handle) {
  std::erase_if(streams, [](Stream* old) { return old->destroyed && old->queue.empty(); });
  auto* stream = streams.emplace_back(new Stream);
  stream->device = current_device();
  stream->blocking = blocking;
  stream->legacy = handle == cudaStreamLegacy;
  stream->handle = handle ? handle : reinterpret_cast<cudaStream_t>(stream);
  return stream;
}

// Runs the stream up to the mark. Without `block`, only what takes no time.
bool advance(Mark mark, bool block) {
  while (mark.stream && mark.stream->done < mark.count) {
    const auto& [before, work] = mark.stream->queue.front();
    if (!advance(before, block) || (work && !block)) return false;
    if (work) work();
    mark.stream->queue.pop_front();
    ++mark.stream->done;
  }
  return true;
}

void push(Stream& stream, Mark before, Work work) {
  stream.queue.emplace_back(before, std::move(work));
  ++stream.queued;
}

cudaError_t invalidate(Capture* capture, cudaError_t status) {
  capture->invalid = true;
  return status;
}

bool implicitly_ordered(const Stream& a, const Stream& b) {
  return &a != &b && a.device == b.device && a.blocking && b.blocking && (a.legacy || b.legacy);
}

// The legacy stream and the blocking streams of a device wait for each other.
template <class Visit>
cudaError_t for_implicit_work(const Stream& stream, Visit visit) {
  if (!stream.blocking || stream.capture) return cudaSuccess;
  for (Stream* other : streams) {
    if (!implicitly_ordered(stream, *other)) continue;
    if (other->capture) return invalidate(other->capture, cudaErrorStreamCaptureImplicit);
    if (other->done < other->queued) visit(Mark{other, other->queued});
  }
  return cudaSuccess;
}

cudaError_t join_implicitly(Stream& stream) {
  return for_implicit_work(stream, [&](Mark mark) { push(stream, mark, nullptr); });
}

}  // namespace

cudaStream_t create_stream(unsigned flags) {
  return make_stream(!(flags & cudaStreamNonBlocking), nullptr)->handle;
}

Stream& stream_of(cudaStream_t handle) {
  static Stream* legacy[kDevices];
  thread_local Stream* per_thread[kDevices];
  if (reinterpret_cast<uintptr_t>(handle) <= 2) {
    const bool own = handle == cudaStreamPerThread;
    Stream*& stream = (own ? per_thread : legacy)[current_device()];
    if (!stream) stream = make_stream(true, own ? cudaStreamPerThread : cudaStreamLegacy);
    return *stream;
  }
  auto* stream = reinterpret_cast<Stream*>(handle);
  if (stream->destroyed) fault("a destroyed stream was used");
  return *stream;
}

cudaError_t enqueue(cudaStream_t handle, const char* what, Work work) {
  Stream& stream = stream_of(handle);
  note(what, stream.device, stream.handle);
  if (const cudaError_t status = join_implicitly(stream)) return status;
  if (stream.capture) {
    stream.capture->work.push_back(std::move(work));
  } else {
    push(stream, {}, std::move(work));
  }
  return cudaSuccess;
}

cudaError_t copy(void* dst, const void* src, size_t size, cudaStream_t stream, bool blocking) {
  if (size == 0) return cudaSuccess;
  const Block *to = find_block(dst), *from = find_block(src);
  const auto on_device = [](const Block* block) {
    return block && block->type != cudaMemoryTypeHost;
  };
  const char* what = on_device(from) ? (on_device(to) ? "copy_on_device" : "download") : "upload";
  // A blocking upload of pageable memory waits for earlier work, but not for its own arrival. A
  // blocking copy within the devices waits for nothing.
  if (blocking && on_device(to)) {
    if (const cudaError_t status = from ? cudaSuccess : finish(stream, true)) return status;
    blocking = from && !on_device(from);
  }
  // Pageable memory is read before the call returns, and written before it returns.
  const auto staged = std::make_shared<std::string>(static_cast<const char*>(src), from ? 0 : size);
  const bool pageable_dst = !to;
  const cudaError_t status = enqueue(stream, what, [=] {
    char* target = pageable_dst ? static_cast<char*>(dst) : resolve(dst, 0, size);
    const char* source = staged->empty() ? resolve(src, 0, size) : staged->data();
    if (target && source) std::memmove(target, source, size);
  });
  return status == cudaSuccess && (blocking || pageable_dst) ? finish(stream, true) : status;
}

cudaError_t copy_rows(void* dst, size_t dst_pitch, const void* src, size_t src_pitch, size_t width,
                      size_t rows, cudaStream_t stream, bool blocking) {
  cudaError_t status = cudaSuccess;
  for (size_t row = 0; row < rows && status == cudaSuccess; ++row) {
    status = copy(static_cast<char*>(dst) + row * dst_pitch,
                  static_cast<const char*>(src) + row * src_pitch, width, stream, blocking);
  }
  return status;
}

cudaError_t fill(void* dst, int value, size_t size, cudaStream_t stream) {
  return enqueue(stream, "fill", [=] {
    if (char* target = size ? resolve(dst, 0, size) : nullptr) std::memset(target, value, size);
  });
}

cudaError_t record(Event* event, cudaStream_t handle) {
  Stream& stream = stream_of(handle);
  if (event->device != stream.device) return cudaErrorInvalidResourceHandle;
  if (const cudaError_t status = join_implicitly(stream)) return status;
  note("record", stream.device, stream.handle);
  const std::chrono::duration<double, std::milli> now =
      std::chrono::steady_clock::now().time_since_epoch();
  *event = {stream.device, {&stream, stream.queued}, stream.capture, now.count()};
  return cudaSuccess;
}

cudaError_t wait(cudaStream_t handle, Event* event) {
  Stream& stream = stream_of(handle);
  if (!event->mark.stream) return cudaSuccess;
  note("wait", stream.device, stream.handle, event->mark.stream->handle);
  if (Capture* capture = event->capture) {
    if (stream.legacy) return invalidate(capture, cudaErrorStreamCaptureImplicit);
    if (stream.capture && stream.capture != capture) {
      return invalidate(capture, cudaErrorStreamCaptureMerge);
    }
    auto& open = capture->unjoined;
    if (stream.capture) {
      open.erase(std::remove(open.begin(), open.end(), event->mark.stream), open.end());
    } else {
      open.push_back(&stream);
    }
    stream.capture = capture;
    return cudaSuccess;
  }
  if (stream.capture) return invalidate(stream.capture, cudaErrorStreamCaptureIsolation);
  if (const cudaError_t status = join_implicitly(stream)) return status;
  push(stream, event->mark, nullptr);
  return cudaSuccess;
}

cudaError_t finish(cudaStream_t handle, bool block) {
  Stream& stream = stream_of(handle);
  if (stream.capture) return invalidate(stream.capture, cudaErrorStreamCaptureUnsupported);
  if (const cudaError_t status = unsafe_call()) return status;
  // The legacy stream answers for the blocking streams too. Asking queues nothing.
  bool done = true;
  const auto finish_mark = [&](Mark mark) { done &= advance(mark, block); };
  if (stream.legacy) {
    if (const cudaError_t status = for_implicit_work(stream, finish_mark)) return status;
  }
  if (block) note("host_wait", stream.device, stream.handle);
  finish_mark({&stream, stream.queued});
  return done ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t finish(Event* event, bool block) {
  if (event->capture) return invalidate(event->capture, cudaErrorCapturedEvent);
  if (const cudaError_t status = unsafe_call()) return status;
  if (block) note("host_wait", event->device);
  return advance(event->mark, block) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t finish_device(int device) {
  if (const cudaError_t status = unsafe_call()) return status;
  note("host_wait", device);
  for (Stream* stream : streams) {
    if (stream->device == device) advance({stream, stream->queued}, true);
  }
  return cudaSuccess;
}

cudaStreamCaptureMode& thread_capture_mode() {
  thread_local cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  return mode;
}

cudaError_t unsafe_call() {
  if (thread_capture_mode() == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  for (Capture* capture : captures) {
    if (capture->mode == cudaStreamCaptureModeGlobal) {
      return invalidate(capture, cudaErrorStreamCaptureUnsupported);
    }
  }
  return cudaSuccess;
}

cudaError_t begin_capture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  static unsigned long long count = 0;
  Stream& stream = stream_of(handle);
  if (stream.legacy || stream.capture) return cudaErrorStreamCaptureUnsupported;
  stream.capture = captures.emplace_back(new Capture{++count, mode, false, {}, {}});
  return cudaSuccess;
}

cudaError_t end_capture(cudaStream_t handle, Capture** graph) {
  Capture* capture = *graph = stream_of(handle).capture;
  if (!capture) return cudaErrorIllegalState;
  for (Stream* stream : streams) {
    if (stream->capture == capture) stream->capture = nullptr;
  }
  captures.erase(std::find(captures.begin(), captures.end(), capture));
  if (capture->invalid) return cudaErrorStreamCaptureInvalidated;
  return capture->unjoined.empty() ? cudaSuccess : cudaErrorStreamCaptureUnjoined;
}

cudaError_t capture_status(cudaStream_t handle, cudaStreamCaptureStatus* status) {
  const Stream& stream = stream_of(handle);
  *status = !stream.capture           ? cudaStreamCaptureStatusNone
            : stream.capture->invalid ? cudaStreamCaptureStatusInvalidated
                                      : cudaStreamCaptureStatusActive;
  const bool implicit =
      stream.legacy && std::any_of(streams.begin(), streams.end(), [&](Stream* s) {
        return s->capture && implicitly_ordered(stream, *s);
      });
  return implicit ? cudaErrorStreamCaptureImplicit : cudaSuccess;
}

}  // namespace sim
