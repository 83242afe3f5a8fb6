// The physical unit that all parts of one tensor have to share, since the tensor keeps none.
#pragma once

#include "cpu/core/error.h"
#include "cpu/core/python.h"

namespace tc {

class CommonUnit {
 public:
  // Raises unless `unit`, which is null or None for plain numbers, is that of the first part.
  template <typename Position>
  void expect(PyObject* unit, Position position) {
    if (unit == Py_None) unit = nullptr;
    if (!std::exchange(known_, true)) unit_ = Ref::borrow(unit);
    if (unit == unit_.get()) return;
    if (unit && unit_ && checked(PyObject_RichCompareBool(unit, unit_.get(), Py_EQ))) return;
    refuse(PyExc_ValueError, "mixed units: ", position(), " ", describe(unit),
           ", but the first item ", describe(unit_.get()), kRemedy,
           "convert them to one unit with to(unit) first");
  }

  // Null for plain numbers.
  PyObject* get() const { return unit_.get(); }

 private:
  static std::string describe(PyObject* unit) {
    return unit ? text("is in ", utf8(checked(PyObject_Str(unit)).get())) : "has no unit";
  }

  Ref unit_;
  bool known_ = false;
};

}  // namespace tc
