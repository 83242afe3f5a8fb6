// The structures of DLPack 1.x. They are declared here because ATen's header differs by release.
#pragma once

#include <cstdint>

namespace tc::dlpack {

constexpr uint32_t kMajor = 1;
constexpr uint32_t kMinor = 1;

constexpr char kName[] = "dltensor_versioned";
constexpr char kUsedName[] = "used_dltensor_versioned";
constexpr char kLegacyName[] = "dltensor";
constexpr char kUsedLegacyName[] = "used_dltensor";

constexpr int32_t kCpu = 1;
constexpr int32_t kCuda = 2;
constexpr int32_t kCudaHost = 3;
constexpr int32_t kCudaManaged = 13;

constexpr uint64_t kReadOnly = 1;
constexpr uint64_t kIsCopy = 2;

struct Tensor {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t ndim;
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
  int64_t* shape;
  int64_t* strides;  // in elements
  uint64_t byte_offset;
};

struct Legacy {
  Tensor tensor;
  void* context;
  void (*deleter)(Legacy*);
};

struct Versioned {
  uint32_t major;
  uint32_t minor;
  void* context;
  void (*deleter)(Versioned*);
  uint64_t flags;
  Tensor tensor;
};

// The C exchange API, which a type offers in a capsule of this name.
constexpr char kExchangeName[] = "dlpack_exchange_api";
struct Exchange {
  uint32_t major;
  uint32_t minor;
  Exchange* previous;
  void* allocate;
  int (*managed_from_object)(void* object, Versioned** out);
  void* managed_to_object;
  void* tensor_from_object;
  void* current_stream;
};

}  // namespace tc::dlpack
