// Which values survive a cast.
#pragma once

#include "cpu/core/dtype.h"

namespace tc {

// The rule is that for the numbers of a Python list. An integer must lie in the target's range, a
// float that becomes an integer must be finite and do so without its fraction, and a complex number
// becomes no real one. Any float becomes any other. Unlike in a list, NaN becomes no bool,
// since it may stand for an empty cell.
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

// Whether a double may stand for another integer than its own value: it is 2^53 or more in size.
bool any_beyond_exact_integers(const double* values, int64_t count);

}  // namespace tc
