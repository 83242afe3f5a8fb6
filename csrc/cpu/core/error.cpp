#include "cpu/core/error.h"

#include <algorithm>

namespace tc {
namespace {

// PyUnicode_FromFormat tolerates bytes that are not UTF-8, which a foreign format string may hold.
Ref to_str(const std::string& words) {
  return checked(PyUnicode_FromFormat("%s", words.c_str()));
}

}  // namespace

std::string words_of(const Phrase& phrase, const std::string& root) {
  if (const auto* words = std::get_if<std::string>(&phrase)) return *words;
  std::string words = root;
  for (const int64_t index : std::get<Path>(phrase).indices) words += text("[", index, "]");
  return words;
}

void Refusal::end_phrase(std::ostringstream& words) {
  found.emplace_back(words.str());
  words.str("");
}

bool Refusal::has_paths() const {
  return std::any_of(found.begin(), found.end(),
                     [](const Phrase& phrase) { return std::holds_alternative<Path>(phrase); });
}

void Refusal::locate(const Phrase& place) {
  if (!has_paths()) return void(found.insert(found.begin(), {place, ": "}));
  const Path* outer = std::get_if<Path>(&place);
  if (!outer) return name_root(std::get<std::string>(place));
  for (Phrase& phrase : found) {
    if (Path* path = std::get_if<Path>(&phrase))
      path->indices.insert(path->indices.begin(), outer->indices.begin(), outer->indices.end());
  }
}

void Refusal::name_root(const std::string& root) {
  for (Phrase& phrase : found) phrase = words_of(phrase, root);
}

std::string Refusal::message() const {
  std::string words;
  for (const Phrase& phrase : found) words += words_of(phrase, "data");
  return advice.empty() ? words : words + "; " + advice;
}

// The record consists of plain values, so that the exception can still be pickled.
void store_refusal(const Refusal& refusal, PyObject* exception) {
  const Ref found = checked(PyList_New(0));
  for (const Phrase& phrase : refusal.found) {
    const Path* path = std::get_if<Path>(&phrase);
    const Ref item = path ? tuple_of(path->indices) : to_str(std::get<std::string>(phrase));
    checked(PyList_Append(found.get(), item.get()));
  }
  const Ref record = checked(Py_BuildValue("(OiO)", found.get(), static_cast<int>(refusal.remedy),
                                           to_str(refusal.advice).get()));
  const Ref arguments = checked(PyTuple_Pack(1, to_str(refusal.message()).get()));
  checked(PyObject_SetAttr(exception, TC_NAME("args"), arguments.get()));
  checked(PyObject_SetAttr(exception, TC_NAME("_tensorconv_refusal"), record.get()));
}

std::optional<Refusal> refusal_in(PyObject* exception) {
  const Ref attributes = get_attr(exception, TC_NAME("__dict__"));
  PyObject* record = PyDict_GetItem(attributes.get(), TC_NAME("_tensorconv_refusal"));
  if (!record) return std::nullopt;
  PyObject* found = nullptr;
  int remedy = 0;
  const char* advice = nullptr;
  if (!PyArg_ParseTuple(record, "Ois", &found, &remedy, &advice)) throw PythonError{};
  Refusal refusal(reinterpret_cast<PyObject*>(Py_TYPE(exception)), Remedy(remedy), advice);
  for (const Ref phrases = iterate(found); const Ref phrase = next_item(phrases.get());) {
    if (PyUnicode_Check(phrase.get())) {
      refusal.found.emplace_back(utf8(phrase.get()));
    } else {
      refusal.found.emplace_back(Path{sizes_of(phrase.get()).value_or(Dims())});
    }
  }
  return refusal;
}

void raise_refusal(const Refusal& refusal) noexcept {
  try {
    PyErr_Clear();
    const Ref exception = call(refusal.type, {to_str(refusal.message()).get()});
    store_refusal(refusal, exception.get());
    PyErr_SetObject(refusal.type, exception.get());
  } catch (...) {
    if (!PyErr_Occurred()) PyErr_NoMemory();
  }
}

void add_note(PyObject* exception, const std::string& note) {
  if (PY_VERSION_HEX >= 0x030B0000)
    call(get_attr(exception, TC_NAME("add_note")).get(), {to_str(note).get()});
}

}  // namespace tc
