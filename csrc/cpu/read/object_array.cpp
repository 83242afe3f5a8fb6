#include "cpu/read/object_array.h"

#include "cpu/classify/classify.h"
#include "cpu/compat/numpy.h"
#include "cpu/compat/torch_python.h"
#include "cpu/core/error.h"

#include <numpy/arrayscalars.h>

#include <array>
#include <cmath>
#include <unordered_set>

namespace tc {
namespace {

bool is_exact_as_double(PyObject* integer) {
  const double nearest = PyLong_AsDouble(integer);
  if (nearest == -1 && PyErr_Occurred()) return PyErr_Clear(), true;  // the scan refuses it
  return std::abs(nearest) < 0x1p53 ||
         checked(
             PyObject_RichCompareBool(checked(PyFloat_FromDouble(nearest)).get(), integer, Py_EQ));
}

// A look at the type of every leaf of nested lists. Whatever is wrong with them is left to the
// scan.
class Survey {
 public:
  explicit Survey(PyObject* items) { visit(items); }

  bool needs_doubles() const { return inexact_ && (mixed_ || untyped_); }
  bool has_integers() const { return integers_; }

  // The first leaf that is a float or complex, and the indices that lead to it.
  PyObject* inexact() const { return inexact_.get(); }
  IntArrayRef path() const { return inexact_path_; }

  // A second walk, which only data with both integers and floats takes.
  void refuse_rounding(PyObject* items) {
    checking_ = true;
    seen_.clear();
    known_ = {&PyFloat_Type, &PyBool_Type};
    visit(items);
  }

 private:
  bool is_known(const PyTypeObject* type) const {
    return type == known_[0] || type == known_[1] || type == known_[2] || type == known_[3];
  }

  void visit(PyObject* list) {
    // Lists that repeat can stand for more leaves than any walk could visit.
    constexpr Py_ssize_t kLongList = 256;
    const auto is_new = [&] { return seen_.insert(list).second; };
    bool noted = Py_SIZE(list) > kLongList;
    if (path_.size() == kMaxDims || (noted && !is_new())) return;
    path_.push_back(0);
    for (Py_ssize_t i = 0; i < Py_SIZE(list); ++i) {
      PyObject* item = PySequence_Fast_GET_ITEM(list, i);
      if (is_known(Py_TYPE(item))) continue;
      path_.back() = i;
      const Ref held = Ref::borrow(item);
      if (!PyList_Check(item) && !PyTuple_Check(item)) {
        checking_ ? check_leaf(item) : note_leaf(item);
      } else if (std::exchange(noted, true) || is_new()) {
        visit(item);
      } else {
        break;
      }
    }
    path_.pop_back();
  }

  void note_leaf(PyObject* leaf) {
    if (PyLong_Check(leaf)) {
      note(leaf, PyBool_Check(leaf) ? 'b' : 'i', 8);
    } else if (PyArray_Check(leaf)) {
      PyArrayObject* array = as_ndarray(leaf);
      if (PyArray_SIZE(array) > 0) note(leaf, PyArray_DESCR(array)->kind, PyArray_ITEMSIZE(array));
      return;
    } else if (is_tensor(leaf)) {
      const DType* dtype = find_dtype(unwrap_tensor(leaf).scalar_type());
      if (dtype) note(leaf, dtype->kind, dtype->size);
      return;
    } else if (PyArray_IsScalar(leaf, Generic)) {
      const Ref array = checked(PyArray_FromScalar(leaf, nullptr));
      note(leaf, PyArray_DESCR(as_ndarray(array.get()))->kind,
           PyArray_ITEMSIZE(as_ndarray(array.get())));
    } else if (const TypeInfo info = classify(leaf);
               info.kind == Kind::Number && !info.registered && info.possible.empty()) {
      const bool integer = PyIndex_Check(leaf);
      untyped_ |= !integer;
      note(leaf, integer ? 'i' : 'f', 8);
    }
    std::rotate(known_.begin(), known_.end() - 1, known_.end());
    known_[0] = Py_TYPE(leaf);
  }

  // `kind` is NumPy's letter.
  void note(PyObject* leaf, char kind, int64_t size) {
    if (!std::strchr("biufc", kind) || !kind || size > (kind == 'c' ? 16 : 8)) return;
    if (!first_) first_ = {kind, size};
    mixed_ |= *first_ != std::pair(kind, size);
    integers_ |= (kind == 'i' || kind == 'u') && size == 8;
    if (inexact_ || (kind != 'f' && kind != 'c')) return;
    inexact_ = Ref::borrow(leaf);
    inexact_path_ = path_;
  }

  void check_leaf(PyObject* leaf) {
    if (PyArray_Check(leaf) && PyArray_ISINTEGER(as_ndarray(leaf))) {
      const Ref items = iterate(checked(PyArray_IterNew(leaf)).get());
      while (const Ref item = next_item(items.get())) check_leaf(item.get());
    }
    if (!PyLong_Check(leaf) && (!PyArray_IsScalar(leaf, Integer) || !PyIndex_Check(leaf))) return;
    const Ref integer = checked(PyNumber_Index(leaf));
    if (is_exact_as_double(integer.get())) return;
    std::string position = "data";
    for (const int64_t index : path_) position += text("[", index, "]");
    refuse(PyExc_ValueError, position, " is ", brief_repr(integer.get()),
           ", which torch.float64, the common dtype, would round; keep ",
           "the integers apart from the floats, or pass dtype=torch.float64 to have it rounded");
  }

  bool checking_ = false;  // in the second walk
  std::unordered_set<PyObject*> seen_;
  Dims path_, inexact_path_;
  std::array<const PyTypeObject*, 4> known_{};  // the types of leaves that tell nothing new
  std::optional<std::pair<char, int64_t>> first_;
  Ref inexact_;
  bool mixed_ = false, untyped_ = false, integers_ = false;
};

Ref as_double(PyObject* leaf) {
  if (is_tensor(leaf)) {
    const bool complex = unwrap_tensor(leaf).is_complex();
    return call(get_attr(leaf, complex ? TC_NAME("cdouble") : TC_NAME("double")).get());
  }
  const bool array = PyArray_Check(leaf);
  const bool complex = array ? PyArray_ISCOMPLEX(as_ndarray(leaf))
                             : PyComplex_Check(leaf) || PyArray_IsScalar(leaf, ComplexFloating) ||
                                   !Py_TYPE(leaf)->tp_as_number ||
                                   !Py_TYPE(leaf)->tp_as_number->nb_float;
  auto* type =
      reinterpret_cast<PyObject*>(complex ? &PyCDoubleArrType_Type : &PyDoubleArrType_Type);
  if (array) return call(get_attr(leaf, TC_NAME("astype")).get(), {type});
  const Ref plain =
      call(reinterpret_cast<PyObject*>(complex ? &PyComplex_Type : &PyFloat_Type), {leaf});
  return call(type, {plain.get()});
}

// The lists on the way may be the caller's, so they are copied.
void replace_leaf(PyObject* list, IntArrayRef path, Ref leaf) {
  if (path.size() > 1) {
    Ref inner = checked(PySequence_List(checked(PySequence_GetItem(list, path[0])).get()));
    replace_leaf(inner.get(), path.slice(1), std::move(leaf));
    leaf = std::move(inner);
  }
  checked(PySequence_SetItem(list, path[0], leaf.get()));
}

}  // namespace

void keep_precision(Source& source, const ReadOptions& options) {
  if (source.form != Form::Sequence || !source.stand_in || options.dtype) return;
  // An array of no axes stands for its one item.
  if (PyFloat_CheckExact(source.object()) || PyComplex_CheckExact(source.object()))
    source.stand_in = as_double(source.object());
  PyObject* items = source.object();
  if (!PyList_Check(items) && !PyTuple_Check(items)) return;
  Survey survey(items);
  if (!survey.needs_doubles()) return;
  if (survey.has_integers()) survey.refuse_rounding(items);
  Ref own = checked(PySequence_List(items));
  replace_leaf(own.get(), survey.path(), as_double(survey.inexact()));
  source.stand_in = std::move(own);
}

}  // namespace tc
