// The structures of DLPack 1.x, under the names of its specification. They are declared here
// because ATen's copy of dlpack.h differs between torch releases.
#pragma once

#include <cstdint>

namespace tc {

struct DLPackVersion {
  uint32_t major;
  uint32_t minor;
};

// The version of the tensors that we make and ask for.
constexpr DLPackVersion kDLPackVersion{1, 1};

enum DLDeviceType : int32_t {
  kDLCPU = 1,
  kDLCUDA = 2,
  kDLCUDAHost = 3,
  kDLOpenCL = 4,
  kDLVulkan = 7,
  kDLMetal = 8,
  kDLVPI = 9,
  kDLROCM = 10,
  kDLROCMHost = 11,
  kDLCUDAManaged = 13,
  kDLOneAPI = 14,
  kDLWebGPU = 15,
  kDLHexagon = 16,
};

enum DLDataTypeCode : uint8_t {
  kDLInt = 0,
  kDLUInt = 1,
  kDLFloat = 2,
  kDLBfloat = 4,
  kDLComplex = 5,
  kDLBool = 6,
  kDLFloat8_e4m3fn = 10,
  kDLFloat8_e4m3fnuz = 11,
  kDLFloat8_e5m2 = 12,
  kDLFloat8_e5m2fnuz = 13,
  kDLFloat8_e8m0fnu = 14,
  kDLFloat4_e2m1fn = 17,
};

struct DLDevice {
  DLDeviceType device_type;
  int32_t device_id;
};

struct DLDataType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
};

struct DLTensor {
  void* data;
  DLDevice device;
  int32_t ndim;
  DLDataType dtype;
  int64_t* shape;
  int64_t* strides;  // in elements
  uint64_t byte_offset;
};

struct DLManagedTensor {
  DLTensor dl_tensor;
  void* manager_ctx;
  void (*deleter)(DLManagedTensor*);
};

struct DLManagedTensorVersioned {
  DLPackVersion version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned*);
  uint64_t flags;
  DLTensor dl_tensor;
};

// The specification's DLPACK_FLAG_BITMASK_ macros.
constexpr uint64_t kDLFlagReadOnly = 1;
constexpr uint64_t kDLFlagIsCopied = 2;

// A capsule's name, before and after a consumer has taken its tensor.
template <class Managed>
inline constexpr const char* kCapsuleName = "dltensor";
template <>
inline constexpr const char* kCapsuleName<DLManagedTensorVersioned> = "dltensor_versioned";
template <class Managed>
inline constexpr const char* kUsedCapsuleName = "used_dltensor";
template <>
inline constexpr const char* kUsedCapsuleName<DLManagedTensorVersioned> = "used_dltensor_versioned";

struct DLPackExchangeAPIHeader {
  DLPackVersion version;
  DLPackExchangeAPIHeader* prev_api;
};

// A type offers this table as __dlpack_c_exchange_api__. Each function returns 0 or -1.
struct DLPackExchangeAPI {
  using SetError = void (*)(void* error_ctx, const char* kind, const char* message);

  DLPackExchangeAPIHeader header;
  int (*managed_tensor_allocator)(DLTensor* prototype, DLManagedTensorVersioned** out,
                                  void* error_ctx, SetError set_error);
  int (*managed_tensor_from_py_object_no_sync)(void* py_object, DLManagedTensorVersioned** out);
  int (*managed_tensor_to_py_object_no_sync)(DLManagedTensorVersioned* tensor, void** out);
  int (*dltensor_from_py_object_no_sync)(void* py_object, DLTensor* out);  // alone may be null
  int (*current_work_stream)(DLDeviceType device_type, int32_t device_id, void** out);
};
constexpr char kExchangeCapsuleName[] = "dlpack_exchange_api";

}  // namespace tc
