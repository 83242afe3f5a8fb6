#include "cpu/materialize/allocate.h"

#include "cpu/core/dtype.h"
#include "cpu/core/error.h"
#include "cpu/core/modes.h"
#include "cpu/core/torch_python.h"
#include "cpu/device/cuda.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/lift_fresh.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <sys/mman.h>
#ifdef __linux__
#include <sys/sysinfo.h>
#endif

namespace tc {
namespace {

constexpr int64_t kLargeAllocation = 4 << 20;

int64_t host_memory() {
#ifdef __linux__
  struct sysinfo info;
  if (sysinfo(&info) == 0) return (info.totalram + info.totalswap) * info.mem_unit;
#endif
  return std::numeric_limits<int64_t>::max();
}

// Page faults cost more than the copy itself, unless the pages are huge.
void prefer_huge_pages([[maybe_unused]] const void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kPageMask = (64 << 10) - 1;
  const auto start = reinterpret_cast<uintptr_t>(data), begin = (start + kPageMask) & ~kPageMask;
  madvise(reinterpret_cast<void*>(begin), ((start + bytes) & ~kPageMask) - begin, MADV_HUGEPAGE);
#endif
}

[[noreturn]] void out_of_memory(IntArrayRef shape, ScalarType dtype) {
  refuse(PyExc_MemoryError, "a ", dtype_name(dtype), " tensor of shape ", tuple_text(shape),
         " does not fit in memory; convert the data in parts");
}

// A mode may stand in for a device that is not there.
bool uploads(c10::Device device) {
  return device.is_cuda() && cuda_if_built() && !mode_active();
}

}  // namespace

c10::Device target_device(const Request& request, c10::Device source) {
  if (!request.device && !source.is_cpu() && (source.has_index() || !source.is_cuda()))
    return source;
  c10::Device device = request.device                                     ? *request.device
                       : source.is_cpu() && request.follow_default_device ? default_device()
                                                                          : source;
  if (device.is_cpu() || device.is_meta()) return device.type();
  if (mode_active() && !(source.is_cuda() && device.is_cuda())) {
    // The mode may stand in for a kind of device that this torch lacks.
    if (!device.has_index() && !c10::impl::hasDeviceGuardImpl(device.type())) device.set_index(0);
    return device;
  }
  start_device(device.type());
  const c10::impl::VirtualGuardImpl backend(device.type());
  if (device.index() >= backend.deviceCount()) {
    refuse(PyExc_ValueError, "device ", device, " does not exist; there are ",
           +backend.deviceCount(), " of its kind");
  }
  return device.has_index() ? device : backend.getDevice();
}

void check_fits_host(IntArrayRef shape, ScalarType dtype) {
  static const int64_t limit = host_memory();
  if (!size_fits(shape, item_size(dtype)) || count_elements(shape) * item_size(dtype) > limit) {
    out_of_memory(shape, dtype);
  }
}

at::Tensor allocate_staging(IntArrayRef shape, ScalarType dtype, c10::Device device,
                            const Request& request) {
  check_fits_host(shape, dtype);
  if (uploads(device))
    refuse_under_capture(*cuda_if_built(), device.index(), "uploading host data");
  if (uploads(device) || (request.pin_memory && device.is_cpu())) {
    if (cuda_if_built()) start_device(c10::kCUDA);
    return at::detail::empty_cpu(shape, dtype, true);
  }
  if (request.shared_memory && count_elements(shape) > 0) {
    return unwrap_tensor(call(import_attr("tensorconv_ext._collate", "allocate_shared").get(),
                              {tuple_of(shape).get(), wrap_dtype(dtype)})
                             .get());
  }
  at::Tensor tensor;
  try {
    tensor = at::detail::empty_cpu(shape, dtype);
  } catch (const c10::Error&) {
    out_of_memory(shape, dtype);
  }
  const int64_t bytes = tensor.numel() * item_size(dtype);
  if (bytes >= kLargeAllocation) prefer_huge_pages(tensor.const_data_ptr(), bytes);
  return tensor;
}

at::Tensor allocate_on(IntArrayRef shape, ScalarType dtype, c10::Device device) {
  if (!size_fits(shape, item_size(dtype))) out_of_memory(shape, dtype);
  return at::empty(shape, at::TensorOptions().dtype(dtype).device(device));
}

at::Tensor lift(at::Tensor filled) {
  if (!mode_active()) return filled;
  warn_if_tracing();
  return run_aten([&] { return at::lift_fresh(filled); });
}

at::Tensor send_to(at::Tensor filled, c10::Device device) {
  if (device.is_cpu()) return lift(std::move(filled));
  if (!uploads(device)) {
    filled = lift(std::move(filled));
    return run_aten([&] { return filled.to(device); });
  }
  refuse_under_capture(*cuda_if_built(), device.index(), "uploading host data");
  // torch's pool of pinned memory holds the block until the transfer is done.
  return run_aten([&] { return filled.pin_memory().to(filled.options().device(device), true); });
}

}  // namespace tc
