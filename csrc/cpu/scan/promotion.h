// The dtype that holds all the items seen so far, whatever their order.
#pragma once

#include "cpu/core/dtype.h"
#include "cpu/core/error.h"

#include <algorithm>

namespace tc {

// Raises unless values of this dtype, which an item has, can be written beside others.
inline void check_item_dtype(ScalarType dtype) {
  if (find_dtype(dtype)) return;
  refuse(PyExc_TypeError, "the values of a tensor of ", dtype_name(dtype),
         " cannot be read one by one", kRemedy,
         c10::isQIntType(dtype) ? "dequantize it first"
                                : "view it as integers, and view the result as that dtype again");
}

class Promotion {
 public:
  // Whether the dtype is new.
  bool add(ScalarType dtype) {
    if (std::find(seen_.begin(), seen_.end(), dtype) != seen_.end()) return false;
    // Floats go first: uint64 and int64 have no common integer, but any float takes both.
    seen_.insert(c10::isIntegralType(dtype, true) ? seen_.end() : seen_.begin(), dtype);
    return true;
  }

  void add(const Promotion& others) {
    for (const ScalarType dtype : others.seen_) add(dtype);
  }

  bool empty() const { return seen_.empty(); }

  // Undefined if there is none.
  ScalarType result() const {
    ScalarType dtype = seen_.front();
    for (const ScalarType next : seen_) dtype = promote(dtype, next);
    return dtype;
  }

  // Whether there is a result, and it holds every value of every dtype seen.
  bool is_exact() const {
    const ScalarType dtype = result();
    const auto is_integer = [](ScalarType seen) { return c10::isIntegralType(seen, false); };
    return dtype != ScalarType::Undefined &&
           (is_integer(dtype) || std::none_of(seen_.begin(), seen_.end(), is_integer));
  }

  bool has_complex() const { return std::any_of(seen_.begin(), seen_.end(), c10::isComplexType); }

  [[noreturn]] void refuse_mix() const {
    std::for_each(seen_.begin(), seen_.end(), check_item_dtype);
    std::string names;
    for (const ScalarType dtype : seen_) names += (names.empty() ? "" : ", ") + dtype_name(dtype);
    refuse(PyExc_TypeError, "no dtype holds all of ", names, Remedy::StateDtype, "pass dtype=");
  }

 private:
  c10::SmallVector<ScalarType, 8> seen_;
};

}  // namespace tc
