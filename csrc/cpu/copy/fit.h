// Which values survive a cast.
#pragma once

#include "cpu/core/dtype.h"

namespace tc {

// Which values of one dtype may be cast to another, by the rule for the numbers of a Python list.
// An integer must lie in the target's range, a float that becomes an integer must be finite and lie
// in that range once its fraction is dropped, and a complex number may not become a real one. Any
// float may become any other float. Unlike in a list, NaN may not become a bool, since it may stand
// for an empty cell.
class Fit {
 public:
  // With `exact`, an integer that a float would round does not fit either.
  Fit(ScalarType from, ScalarType to, bool exact = false);

  // Whether every value fits, so that none needs a look.
  bool always() const { return !find_; }

  // The position of the first value of a packed run that does not fit, or else `count`. The run may
  // be misaligned. This needs no GIL.
  int64_t first_misfit(const char* values, int64_t count) const {
    return find_ ? find_(*this, values, count) : count;
  }

 private:
  template <class T>
  void limit_integers(ScalarType to, bool exact);
  template <class T>
  void limit_floats(ScalarType to);
  template <class T>
  static int64_t find(const Fit& fit, const char* values, int64_t count);

  int64_t (*find_)(const Fit&, const char*, int64_t) = nullptr;
  char bounds_[16] = {};  // the lowest and the highest value that surely fits, as Wide<T>
  int digits_ = 0;        // if not 0, a float of this many bits may hold integers beyond those,
  double largest_ = 0;    // up to this one
};

// Whether any double is 2^53 or more in size, and so may be an integer that has been rounded.
bool any_beyond_exact_integers(const double* values, int64_t count);

}  // namespace tc
