// A view as a managed DLPack tensor, whose deleter frees the payload.
#pragma once

#include "cpu/core/dlpack_abi.h"
#include "cpu/core/view.h"

namespace tc {

template <class Managed>
struct Payload {
  Managed managed{};
  Dims shape, strides;
  Owner owner;
};

template <class Managed>
std::unique_ptr<Payload<Managed>> make_payload(const ForeignView& view, Owner owner,
                                               [[maybe_unused]] bool copied) {
  constexpr bool kVersioned = std::is_same_v<Managed, dlpack::Versioned>;
  const DType& row = *find_dtype(view.dtype);
  auto payload = std::make_unique<Payload<Managed>>();
  payload->shape = view.shape;
  for (const int64_t stride : view.strides) payload->strides.push_back(stride / row.size);
  payload->owner = std::move(owner);

  Managed& managed = payload->managed;
  const bool cuda = view.device.is_cuda();
  managed.tensor = {view.data,
                    cuda ? dlpack::kCuda : dlpack::kCpu,
                    cuda ? view.device.index() : 0,
                    static_cast<int32_t>(view.shape.size()),
                    row.dlpack_code,
                    static_cast<uint8_t>(row.size * 8),
                    1,
                    payload->shape.data(),
                    payload->strides.data(),
                    0};
  managed.context = payload.get();
  managed.deleter = [](Managed* self) { delete static_cast<Payload<Managed>*>(self->context); };
  if constexpr (kVersioned) {
    managed.major = dlpack::kMajor;
    managed.minor = dlpack::kMinor;
    managed.flags = copied ? dlpack::kIsCopy : 0;
  }
  return payload;
}

}  // namespace tc
