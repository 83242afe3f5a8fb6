#include "cpu/device/pool.h"

#include "cpu/compat/modes.h"
#include "cpu/compat/storage_lease.h"
#include "cpu/compat/torch_tensors.h"
#include "cuda/lifetime/hold.h"
#include "cuda/lifetime/pending_releases.h"
#include "cuda/relays.h"

#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAGuard.h>

#include <thread>

namespace tc {
namespace cuda {
namespace {

class TorchPool final : public Pool {
 public:
  at::Tensor allocate(DeviceIndex device, Stream stream, int64_t bytes) override {
    const OnDevice guard(device);
    // The allocator hands a freed block only to the stream that it was allocated on.
    const c10::cuda::CUDAStreamGuard on_stream(as_torch_stream(stream, device));
    const BelowModes below;
    return at::empty({bytes}, at::TensorOptions(c10::kByte).device(c10::kCUDA, device));
  }

  void keep_stream(LastingStream stream) override {
    if (remembers_streams()) keep_for_good(stream.handle, Owner(Ref::borrow(stream.object)));
  }

  void keep_back(const at::Tensor& block, LastingStream stream) override {
    if (!may_use_cuda()) return;
    ForeignView view;
    view.data = static_cast<char*>(block.mutable_data_ptr());
    view.dtype = ScalarType::Byte;
    view.shape = {block.numel()};
    view.strides = {1};
    view.backing = {impl_of(block.storage())};
    const Owner owner = hold(block.device().index());
    as_hold(owner).add_stream(stream);
    as_hold(owner).keep(Owner::of(std::make_unique<StorageLease>(block.storage())), view);
  }

  void delay(DeviceIndex device, Stream stream, std::chrono::milliseconds time) override {
    const OnDevice guard(device);
    const auto sleep = [](void* count) {
      std::this_thread::sleep_for(std::chrono::milliseconds(reinterpret_cast<intptr_t>(count)));
    };
    const MayBlock unlocked;
    C10_CUDA_CHECK(cudaLaunchHostFunc(raw(stream), sleep, reinterpret_cast<void*>(time.count())));
  }
};

}  // namespace
}  // namespace cuda

Pool* pool_if_built() {
  static cuda::TorchPool pool;
  cuda::watch_forks();
  return &pool;
}

}  // namespace tc
