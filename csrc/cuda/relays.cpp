#include "cuda/relays.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace tc::cuda {
namespace {

// Past this many, streams share a relay. That is safe, and only keeps memory back for longer.
constexpr size_t kMostRelays = 16;

struct Relay {
  Stream own, source;
};

struct Relays {
  std::mutex mutex;
  Stream legacy = kNoStream;
  std::vector<Relay> relays;
  size_t turn = 0;
};
Relays* const relays_by_device = new Relays[C10_COMPILE_TIME_MAX_GPUS];

Stream create_stream(unsigned flags) {
  cudaStream_t stream = nullptr;
  C10_CUDA_CHECK(cudaStreamCreateWithFlags(&stream, flags));
  return reinterpret_cast<Stream>(stream);
}

std::vector<Relay>::iterator take_turn(Relays& own) {
  if (own.relays.size() == kMostRelays) return own.relays.begin() + own.turn++ % kMostRelays;
  return own.relays.insert(own.relays.end(), {create_stream(cudaStreamNonBlocking), kNoStream});
}

}  // namespace

Stream legacy_relay(DeviceIndex device) {
  Relays& own = relays_by_device[device];
  const std::lock_guard lock(own.mutex);
  if (own.legacy == kNoStream) own.legacy = create_stream(cudaStreamDefault);
  return own.legacy;
}

Stream relay(DeviceIndex device, Stream source, const Event& work) {
  const std::lock_guard lock(relays_by_device[device].mutex);
  // Busy sources do not share a relay, so that a slow one keeps back only its own memory.
  std::vector<Relay>& relays = relays_by_device[device].relays;
  auto chosen = std::find_if(relays.begin(), relays.end(),
                             [&](const Relay& relay) { return relay.source == source; });
  if (chosen == relays.end()) {
    chosen = std::find_if(relays.begin(), relays.end(),
                          [](const Relay& relay) { return idle(relay.own); });
  }
  if (chosen == relays.end()) chosen = take_turn(relays_by_device[device]);
  chosen->source = source;
  C10_CUDA_CHECK(cudaStreamWaitEvent(raw(chosen->own), work.get(), 0));
  return chosen->own;
}

Stream next_relay(DeviceIndex device) {
  const std::lock_guard lock(relays_by_device[device].mutex);
  return take_turn(relays_by_device[device])->own;
}

void keep_for_good(Stream stream, const std::shared_ptr<void>& stream_object) {
  static auto& mutex = *new std::mutex;
  static auto& kept = *new std::unordered_map<Stream, std::shared_ptr<void>>;
  const std::lock_guard lock(mutex);
  if (stream_object) kept.try_emplace(stream, stream_object);
}

}  // namespace tc::cuda
