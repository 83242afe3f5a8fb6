#include "cpu/classify/library.h"

#include "cpu/core/callbacks.h"

#include <cstring>
#include <unordered_map>

namespace tc {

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
  Library library{record.get()};
  const Ref skipped = get_attr(record.get(), TC_NAME("skipped_protocols"));
  for (const Protocol protocol : kProtocols) {
    if (checked(PySequence_Contains(skipped.get(), attribute_of(protocol))))
      library.skipped_protocols.add(protocol);
  }
  return known.try_emplace(record.release(), library).first->second;
}

std::shared_ptr<const Registered> find_registered(PyTypeObject* type) {
  const Ref functions = call(callbacks.functions_for, {reinterpret_cast<PyObject*>(type)});
  if (functions.get() == Py_None) return nullptr;
  auto found = std::make_shared<Registered>();
  const Ref conversions = iterate(get_attr(functions.get(), TC_NAME("conversions")).get());
  while (const Ref entry = next_item(conversions.get())) {
    found->conversions.push_back(
        {get_attr(entry.get(), TC_NAME("function")), get_attr(entry.get(), TC_NAME("keywords"))});
  }
  const Ref shapes = iterate(get_attr(functions.get(), TC_NAME("shapes")).get());
  while (const Ref entry = next_item(shapes.get())) {
    found->shapes.push_back(get_attr(entry.get(), TC_NAME("function")));
  }
  return found;
}

}  // namespace tc
