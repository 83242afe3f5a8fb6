#include "cpu/copy/fit.h"

#include "cpu/copy/cast_value.h"
#include "cpu/copy/vector.h"
#include "cpu/core/unaligned.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace tc {
namespace {

// The values that a real dtype, or each part of a complex one, can hold. Every bound is exact.
struct Range {
  __int128_t lowest = 0, highest = 0;  // of its integers, cut off beyond 64 bits
  int digits = 0;
};

template <class T>
Range range_of() {
  using Limits = std::numeric_limits<T>;
  if constexpr (c10::is_complex<T>::value) {
    return range_of<std::decay_t<decltype(std::declval<T>().real())>>();
  } else if constexpr (std::is_integral_v<T>) {
    return {Limits::min(), Limits::max(), Limits::digits};
  } else {
    const auto cut = [](double bound) { return __int128_t(std::clamp(bound, -0x1p64, 0x1p64)); };
    return {cut(static_cast<double>(Limits::lowest())), cut(static_cast<double>(Limits::max())),
            Limits::digits};
  }
}

Range range_of(ScalarType dtype) {
  Range range;
  visit_dtype(dtype, [&]<class T>(Tag<T>) { range = range_of<T>(); });
  return range;
}

// Whether all values are within the bounds, which NaN never is. The loops have no branch, so that
// they are vectorized. For several integers the result may be false although all fit, since their
// distances from `lowest` are ORed together. The caller then looks at each value.
template <class T>
[[gnu::always_inline]] inline bool each_between(const char* values, int64_t count, Wide<T> lowest,
                                                Wide<T> highest) {
  if constexpr (std::is_integral_v<T>) {
    using Bits = std::make_unsigned_t<T>;
    const auto distance = [&](T value) { return static_cast<Bits>(Bits(value) - Bits(lowest)); };
    Bits merged = 0;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) merged |= distance(load_at<T>(values, i));
    return merged <= distance(highest);
  } else {
    using Mask = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
    Mask inside = -1;
#pragma GCC unroll 2
    for (int64_t i = 0; i < count; ++i) {
      const auto value = static_cast<Wide<T>>(load_at<T>(values, i));
      inside &= -Mask{value >= lowest} & -Mask{value <= highest};
    }
    return inside;
  }
}

template <class T>
TC_VECTOR_CODE bool vectors_between(const char* values, int64_t count, Wide<T> lowest,
                                    Wide<T> highest) {
  return each_between<T>(values, count, lowest, highest);
}

[[gnu::always_inline]] inline bool each_beyond(const double* values, int64_t count) {
  int64_t beyond = 0;
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; ++i) beyond |= int64_t{std::abs(values[i]) >= 0x1p53};
  return beyond;
}

TC_VECTOR_CODE bool vectors_beyond(const double* values, int64_t count) {
  return each_beyond(values, count);
}

}  // namespace

template <class T>
int64_t Fit::find(const Fit& fit, const char* values, int64_t count) {
  const auto lowest = load_at<Wide<T>>(fit.bounds_, 0), highest = load_at<Wide<T>>(fit.bounds_, 1);
  if (use_vectors ? vectors_between<T>(values, count, lowest, highest)
                  : each_between<T>(values, count, lowest, highest))
    return count;
  for (int64_t i = 0; i < count; ++i) {
    const char* value = values + i * sizeof(T);
    if (each_between<T>(value, 1, lowest, highest)) continue;
    if constexpr (std::is_integral_v<T>) {
      const T number = load_at<T>(value, 0);
      const uint64_t size = number > 0 ? number : -static_cast<uint64_t>(number);
      const int bits = 64 - std::countl_zero(size) - std::countr_zero(size);
      if (bits <= fit.digits_ && static_cast<double>(size) <= fit.largest_) continue;
    }
    return i;
  }
  return count;
}

template <class T>
void Fit::limit_integers(ScalarType to, bool exact) {
  const Range own = range_of<T>();
  Range range = range_of(to);
  if (exact && !c10::isIntegralType(to, false)) {
    digits_ = range.digits;
    largest_ = static_cast<double>(range.highest);
    range.lowest = std::max(range.lowest, -(__int128_t{1} << digits_));
    range.highest = std::min(range.highest, __int128_t{1} << digits_);
  }
  if (range.lowest <= own.lowest && own.highest <= range.highest) return;
  const T bounds[] = {static_cast<T>(std::max(range.lowest, own.lowest)),
                      static_cast<T>(std::min(range.highest, own.highest))};
  std::memcpy(bounds_, bounds, sizeof bounds);
  find_ = find<T>;
}

template <class T>
void Fit::limit_floats(ScalarType to) {
  if (!c10::isIntegralType(to, true)) return;
  using Real = Wide<T>;
  const Range range = range_of(to);
  // A fraction is dropped, so any float above lowest - 1 fits. If the float type cannot tell lowest
  // - 1 from lowest, the bound is lowest itself.
  const auto lowest = static_cast<Real>(range.lowest), below = static_cast<Real>(range.lowest - 1);
  Real bounds[] = {below == lowest ? lowest : std::nextafter(below, Real{0}),
                   std::nextafter(static_cast<Real>(range.highest + 1), Real{0})};
  if (to == ScalarType::Bool) bounds[0] = -(bounds[1] = std::numeric_limits<Real>::infinity());
  std::memcpy(bounds_, bounds, sizeof bounds);
  find_ = find<T>;
}

Fit::Fit(ScalarType from, ScalarType to, bool exact) {
  if (from == to || from == ScalarType::Bool) return;
  visit_dtype(from, [&]<class T>(Tag<T>) {
    if constexpr (c10::is_complex<T>::value) {
      if (!c10::isComplexType(to) && to != ScalarType::Bool)
        find_ = [](const Fit&, const char*, int64_t) { return int64_t{}; };
    } else if constexpr (!std::is_integral_v<T>) {
      limit_floats<T>(to);
    } else if constexpr (!std::is_same_v<T, bool>) {
      if (to != ScalarType::Bool) limit_integers<T>(to, exact);
    }
  });
}

bool any_beyond_exact_integers(const double* values, int64_t count) {
  return use_vectors ? vectors_beyond(values, count) : each_beyond(values, count);
}

}  // namespace tc
