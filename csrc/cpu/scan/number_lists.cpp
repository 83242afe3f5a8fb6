#include "cpu/scan/number_lists.h"

#include "cpu/classify/classify.h"
#include "cpu/compat/numpy.h"
#include "cpu/scan/cursor.h"

#include <unordered_map>

namespace tc {
namespace {

class DepthSearch {
 public:
  explicit DepthSearch(c10::function_ref<int(PyObject*)> axes_of) : axes_of_(axes_of) {}

  // Lists may hold each other many times over, so the answer for one that took long is kept.
  int of_list(PyObject* list, int allowed) {
    constexpr int64_t kWorthKeeping = 1 << 10;  // items
    if (allowed == 0) return kNotNumbers;
    if (known_) {
      if (const auto found = known_->find(list); found != known_->end()) return found->second;
    }
    const int64_t before = std::exchange(work_, work_ + Py_SIZE(list));
    const int depth = of_items(list, allowed);
    if (work_ - before >= kWorthKeeping) {
      check_signals();
      if (!known_) known_.emplace();
      known_->emplace(list, depth);
    }
    return depth;
  }

 private:
  int of_items(PyObject* list, int allowed) {
    int found = kOnlyEmptyLists;
    bool has_lists = false;
    Ref previous;
    for (Py_ssize_t i = 0; i < Py_SIZE(list); ++i) {
      PyObject* item = PySequence_Fast_GET_ITEM(list, i);
      if (item == previous.get() || (found == 1 && is_builtin_number(item))) continue;
      previous = Ref::borrow(item);
      int depth = 0;
      if (is_list_or_tuple(item)) {
        has_lists = true;
        depth = of_list(item, allowed - 1);
        if (depth == kOnlyEmptyLists) continue;
      } else if (!is_number(item)) {
        depth = axes_of_ ? axes_of_(item) : kNotNumbers;
      }
      if (depth == kNotNumbers || (found > 0 && found != depth + 1)) return kNotNumbers;
      found = depth + 1;
    }
    return has_lists && found == 1 ? kNotNumbers : found;
  }

  const c10::function_ref<int(PyObject*)> axes_of_;
  std::optional<std::unordered_map<PyObject*, int>> known_;
  int64_t work_ = 0;
};

}  // namespace

bool is_number(PyObject* object) {
  if (is_builtin_number(object) || PyComplex_CheckExact(object)) return true;
  const TypeInfo info = classify(object);
  if (info.has_conversions()) return false;
  if (info.kind == Kind::Number) return !offers_protocol(object, info);
  return info.kind == Kind::NumpyScalar && !PyArray_IsScalar(object, Flexible) &&
         !PyArray_IsScalar(object, Datetime) && !PyArray_IsScalar(object, Timedelta);
}

int number_depth(PyObject* list, c10::function_ref<int(PyObject*)> axes_of) {
  return DepthSearch(axes_of).of_list(list, kMaxDims);
}

}  // namespace tc
