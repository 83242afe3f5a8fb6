#include "cpu/classify/library.h"

#include "cpu/core/callbacks.h"

#include <cstring>
#include <unordered_map>

namespace tc {
namespace {

Library parse_library(PyObject* record) {
  const auto field = [&](PyObject* name) { return attr_or_null(record, name).release(); };
  const auto flag = [&](PyObject* name) { return get_attr(record, name).get() == Py_True; };
  Library library;
  library.record = record;
  library.adapt = field(TC_NAME("adapt"));
  library.adapt_shared = field(TC_NAME("adapt_shared"));
  library.adapt_for_upload = field(TC_NAME("adapt_for_upload"));
  library.current_stream = field(TC_NAME("current_stream"));
  library.stream_of = field(TC_NAME("stream_of"));
  library.allocation = field(TC_NAME("allocation"));
  library.memory_owner = field(TC_NAME("memory_owner"));
  library.before_host_access = field(TC_NAME("before_host_access"));
  library.plain_type = field(TC_NAME("plain_type"));
  library.unit = field(TC_NAME("unit"));
  library.blocks = field(TC_NAME("blocks"));
  library.protocols_agree = flag(TC_NAME("protocols_agree"));
  library.runs_user_code = flag(TC_NAME("runs_user_code"));
  library.never_written = flag(TC_NAME("never_written"));
  library.is_container = field(TC_NAME("container_kind")) != nullptr;
  library.tabular = flag(TC_NAME("tabular"));
  library.launches_on_default_stream = flag(TC_NAME("launches_on_default_stream"));
  library.dlpack_loses_strides = flag(TC_NAME("dlpack_loses_strides"));
  library.dlpack_always_orders = flag(TC_NAME("dlpack_always_orders"));
  const Ref skipped = get_attr(record, TC_NAME("skipped_protocols"));
  for (const Protocol protocol : kProtocols) {
    const Ref attribute = checked(PyUnicode_FromString(attribute_of(protocol)));
    if (checked(PySequence_Contains(skipped.get(), attribute.get())))
      library.skipped_protocols.add(protocol);
  }
  return library;
}

template <class Visit>
void for_each_in(PyObject* record, PyObject* field, Visit visit) {
  const Ref items = checked(PySequence_Tuple(get_attr(record, field).get()));
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items.get()); ++i)
    visit(PyTuple_GET_ITEM(items.get(), i));
}

}  // namespace

PyObject* record_of(const Library& library) {
  // No guarded static: the call can let another thread run, which would then wait with the GIL.
  static PyObject* no_quirks = nullptr;
  if (library.record) return library.record;
  auto* any_object = reinterpret_cast<PyObject*>(&PyBaseObject_Type);
  if (!no_quirks) no_quirks = call(callbacks.library_of, {any_object}).release();
  return no_quirks;
}

const Library& find_library(PyTypeObject* type) {
  static auto& known = *new std::unordered_map<PyObject*, Library>;
  const bool built_in =
      !std::strchr(type->tp_name, '.') && !PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE);
  if (built_in) return kNoQuirks;
  Ref record = call(callbacks.library_of, {reinterpret_cast<PyObject*>(type)});
  if (checked(PyObject_RichCompareBool(record.get(), record_of(kNoQuirks), Py_EQ)))
    return kNoQuirks;
  if (const auto found = known.find(record.get()); found != known.end()) return found->second;
  const Library library = parse_library(record.get());
  return known.try_emplace(record.release(), library).first->second;
}

std::shared_ptr<const Registered> find_registered(PyTypeObject* type) {
  const Ref functions = call(callbacks.functions_for, {reinterpret_cast<PyObject*>(type)});
  if (functions.get() == Py_None) return nullptr;
  auto found = std::make_shared<Registered>();
  for_each_in(functions.get(), TC_NAME("conversions"), [&](PyObject* entry) {
    found->conversions.push_back(
        {get_attr(entry, TC_NAME("function")), get_attr(entry, TC_NAME("keywords"))});
  });
  for_each_in(functions.get(), TC_NAME("shapes"), [&](PyObject* entry) {
    found->shapes.push_back(get_attr(entry, TC_NAME("function")));
  });
  return found;
}

}  // namespace tc
