#include "cpu/read/source.h"

#include "cpu/classify/classify.h"
#include "cpu/core/error.h"
#include "cpu/read/adapted.h"
#include "cpu/read/interface_dict.h"
#include "cpu/read/readers.h"
#include "cpu/read/registered.h"

#include <optional>

namespace tc {
namespace {

struct Protocol {
  Offer offer;
  const char* name;
  bool (*read)(Source&, const Request&);
};

// Those that can lose the least come first: stream, mask, read-only flag and byte order.
constexpr Protocol kProtocols[] = {
    {kCudaArrayInterface, "__cuda_array_interface__", read_cuda_array_interface},
    {kArrayInterface, "__array_interface__", read_array_interface},
    {kArrowArray, "arrow", read_arrow_array},
    {kArrowStream, "arrow", read_arrow_stream},
    {kBuffer, "buffer", read_buffer},
    {kDlpack, "dlpack", read_dlpack},
    {kArrayStruct, "__array_struct__", read_array_struct},
    {kArrayMethod, "__array__", read_array_method},
};

// A protocol that cannot express this array gives way to the next. If none can, the first error
// stands. Malformed data and the errors of the user's code end the search at once.
bool read_protocols(Source& source, const Request& request, uint8_t offers) {
  std::optional<Refusal> refused;
  std::optional<SavedError> declined;
  const char* first_failure = kNoProtocol;
  for (const Protocol& protocol : kProtocols) {
    if (!(offers & protocol.offer)) continue;
    try {
      source.protocol = protocol.name;
      if (protocol.read(source, request)) return true;
    } catch (const UnknownDtype& refusal) {
      // The host protocols would move a device array without being asked to.
      if (protocol.offer == kCudaArrayInterface) offers &= kDlpack;
      if (!refused && !declined) refused = refusal;
    } catch (const PythonError&) {
      if (!PyErr_ExceptionMatches(PyExc_BufferError)) throw;
      if (!refused && !declined) declined.emplace();
      PyErr_Clear();
    }
    if ((refused || declined) && first_failure == kNoProtocol) first_failure = protocol.name;
    source.view = ForeignView();
  }
  source.protocol = first_failure;
  if (refused) throw *refused;
  if (declined) declined->raise();
  return false;
}

void set_form(Source& source, Form form, const char* protocol) {
  source.form = form;
  source.protocol = protocol;
}

}  // namespace

void read(Source& source, const Request& request) {
  PyObject* object = source.object();
  const TypeInfo info = classify(object);
  if (info.registered && read_registered(source, request, info.registered.get())) return;
  if (info.adapter && read_adapted(source, request, info.adapter)) return;
  if (request.reinterpret_bytes && request.dtype && is_untyped_bytes(object)) {
    return read_raw_bytes(source, *request.dtype, -1, 0);
  }
  if (info.possible && read_protocols(source, request, info.possible)) {
    if (info.immutable && !source.view.producer_copy) source.view.readonly = true;
    return;
  }
  switch (info.kind) {
    case Kind::Tensor:
      return set_form(source, Form::Tensor, "tensor");
    case Kind::Ndarray:
      source.protocol = "numpy";
      return read_ndarray(source, object);
    case Kind::NumpyScalar:
      return set_form(source, Form::Number, "numpy");
    case Kind::Capsule:
      source.protocol = "dlpack";
      return read_capsule(source, object);
    case Kind::Dict:
      if (!resembles_interface(object)) return;
      return describes_device_memory(object) ? read_cuda_array_interface_dict(source)
                                             : read_array_interface_dict(source);
    case Kind::Number:
      return set_form(source, Form::Number, "scalar");
    case Kind::Sequence:
      return set_form(source, Form::Sequence, "sequence");
    case Kind::Iterator:
      return set_form(source, Form::Iterator, "iterator");
    case Kind::Unsupported:
      return;
  }
}

void check_ndim(const Source& source, const char* protocol, int64_t ndim) {
  if (ndim >= 0 && ndim <= kMaxDims) return;
  refuse(PyExc_ValueError, "the ", protocol, " of ", type_name(source.origin.get()), " has ndim ",
         ndim, ", but it must be from 0 to ", kMaxDims);
}

Extent finish_view(Source& source, const char* protocol) {
  Extent extent;
  if (const char* fault = complete_layout(source.view, extent)) {
    refuse(PyExc_ValueError, "the ", protocol, " of ", type_name(source.origin.get()),
           " is malformed: ", fault, " (shape ", tuple_text(source.view.shape), ")");
  }
  if (swap_unit(source.view.dtype) == 1) source.view.swapped = false;
  set_form(source, Form::View, protocol);
  return extent;
}

}  // namespace tc
