// Tries an object's protocols in the order of the table.
#include "cpu/compat/cpython.h"
#include "cpu/core/export_layout.h"
#include "cpu/read/readers.h"

#include <optional>
#include <variant>

namespace tc {
namespace {

#define TC_ROW(Id, attribute, name, reader) reader,
constexpr bool (*kReaders[])(Source&, const ReadOptions&) = {TC_FOR_EACH_PROTOCOL(TC_ROW)};
#undef TC_ROW

// These protocols have no name for dtypes such as bfloat16, so a library may offer such an array
// through them as integers or bytes.
bool may_hide_dtype(Protocol protocol) {
  return protocol == Protocol::CudaArrayInterface || protocol == Protocol::ArrayInterface ||
         protocol == Protocol::Buffer;
}

bool is_only_bytes(const ForeignView& view) {
  return view.dtype == ScalarType::Byte && view.shape.size() == 1;
}

// For a sequence whose protocols have failed. If it has __array__ and a shape, it is an array that
// has refused on purpose, because it is sparse, remote or on a device. Reading its items one by one
// would get around that refusal.
bool refuses_as_array(PyObject* object, const TypeInfo& info) {
  return info.declared.has(Protocol::ArrayMethod) && optional_attr(object, TC_NAME("shape"));
}

// Goes through the protocols until one works.
class Search {
 public:
  Search(const ReadOptions& options, ProtocolSet offers) : options_(options), offers_(offers) {}

  std::optional<Protocol> next(Source& source) {
    for (const Protocol protocol : kProtocols) {
      // The host protocols would move a device array without being asked to.
      if (source.seen_on_device) offers_.keep_only(Protocol::Dlpack);
      if (offers_.empty()) break;
      if (!offers_.has(protocol)) continue;
      offers_.remove(protocol);
      if (attempt(protocol, source)) return protocol;
      source.view = ForeignView();
      source.form = Form::Unsupported;
      source.fresh = false;
    }
    return std::nullopt;
  }

  void keep_only(Protocol protocol) { offers_.keep_only(protocol); }
  bool exhausted() const { return offers_.empty(); }

  bool producer_failed() const { return std::holds_alternative<SavedError>(failure_); }

  void raise_first_failure(Source& source) {
    source.protocol = failed_;
    if (const Refusal* refusal = std::get_if<Refusal>(&failure_)) throw *refusal;
    if (SavedError* error = std::get_if<SavedError>(&failure_)) error->raise();
  }

 private:
  bool attempt(Protocol protocol, Source& source) {
    const auto note = [&](auto failure) {
      if (failed_ != kNoProtocol) return;
      failed_ = name_of(protocol);
      failure_ = std::move(failure);
    };
    try {
      source.protocol = name_of(protocol);
      return kReaders[static_cast<int>(protocol)](source, options_);
    } catch (const InvalidElements&) {
      throw;
    } catch (const UnknownDtype& refusal) {
      note(Refusal(refusal));
    } catch (const Refusal& refusal) {
      // The next protocol would hide Arrow's nulls, or the device of a malformed DLPack tensor.
      const bool is_arrow = protocol == Protocol::ArrowArray || protocol == Protocol::ArrowStream;
      if (is_arrow || protocol == Protocol::Dlpack) throw;
      note(refusal);
    } catch (const PythonError&) {
      if (!is_ordinary_error()) throw;
      note(SavedError());
    }
    return false;
  }

  const ReadOptions& options_;
  ProtocolSet offers_;
  std::variant<std::monostate, Refusal, SavedError> failure_;
  const char* failed_ = kNoProtocol;
};

// If a protocol has given only flat bytes, a later protocol that gives another shape or dtype for
// the object is read in its place.
void prefer_typed(Source& bytes, Protocol protocol, Search& search) {
  // An array interface could have stated a shape and dtype itself, so after one only DLPack is
  // asked, and no costly __array__.
  if (protocol != Protocol::Buffer) search.keep_only(Protocol::Dlpack);
  if (search.exhausted()) return;
  Source typed(bytes.object());
  typed.seen_on_device = bytes.seen_on_device;
  try {
    if (!search.next(typed)) return;
  } catch (const InvalidElements&) {
    throw;
  } catch (const Refusal&) {
    return;
  }
  if (typed.form == Form::View && is_only_bytes(typed.view) && typed.view.shape == bytes.view.shape)
    return;
  typed.origin = std::move(bytes.origin);
  typed.unit = std::move(bytes.unit);
  typed.seen_readonly |= bytes.seen_readonly || bytes.view.readonly;
  if (!typed.replacement) typed.replacement = std::move(bytes.replacement);
  bytes = std::move(typed);
}

}  // namespace

bool others_may_know_better(const Source& source, const TypeInfo& info) {
  return source.form == Form::View && !info.library->protocols_agree &&
         Py_TYPE(source.object()) != ExportObject::type;
}

bool read_protocols(Source& source, const ReadOptions& options, const TypeInfo& info) {
  Search search(options, info.possible);
  const std::optional<Protocol> protocol = search.next(source);
  if (!protocol) {
    // A sequence whose export has failed can still be read item by item, as torch reads it.
    const bool has_items = info.kind == Kind::Sequence && !source.seen_on_device;
    if (!has_items || !search.producer_failed() || refuses_as_array(source.object(), info))
      search.raise_first_failure(source);
    return false;
  }
  if (may_hide_dtype(*protocol) && !search.exhausted() && others_may_know_better(source, info)) {
    take_dtype_from_dlpack(source, info);
    if (is_only_bytes(source.view)) prefer_typed(source, *protocol, search);
  }
  if (source.seen_readonly && !source.fresh) source.view.readonly = true;
  return true;
}

}  // namespace tc
