#include "cpu/copy/cast.h"

#include "cpu/copy/cast_value.h"
#include "cpu/copy/vector.h"

#include <cstring>

namespace tc {
namespace {

using Loop = void (*)(const char*, char*, int64_t);

template <class From, class To>
[[gnu::always_inline]] inline void cast_each(const char* __restrict src, char* __restrict dst,
                                             int64_t count) {
  To* out = reinterpret_cast<To*>(dst);
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_same_v<From, bool>) {
      out[i] = cast_value<To>(static_cast<uint8_t>(src[i] != 0));
    } else {
      From value;
      std::memcpy(static_cast<void*>(&value), src + i * sizeof(From), sizeof(From));
      out[i] = cast_value<To>(value);
    }
  }
}

template <class From, class To>
void scalar_loop(const char* src, char* dst, int64_t count) {
  cast_each<From, To>(src, dst, count);
}

template <class From, class To>
TC_VECTOR_CODE void vector_loop(const char* src, char* dst, int64_t count) {
#if defined(__x86_64__)
  if constexpr (std::is_same_v<From, c10::Half> && std::is_same_v<To, float>) {
    for (; count >= 8; count -= 8, src += 16, dst += 32) {
      const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(src));
      _mm256_storeu_ps(reinterpret_cast<float*>(dst), _mm256_cvtph_ps(halves));
    }
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, c10::Half>) {
    for (; count >= 8; count -= 8, src += 32, dst += 16) {
      const __m256 floats = _mm256_loadu_ps(reinterpret_cast<const float*>(src));
      _mm_storeu_si128(reinterpret_cast<__m128i*>(dst),
                       _mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT));
    }
  }
#endif
  cast_each<From, To>(src, dst, count);
}

Loop find_loop(ScalarType from, ScalarType to) {
  Loop loop = nullptr;
  visit_dtype(from, [&](auto from_tag) {
    visit_dtype(to, [&](auto to_tag) {
      using From = typename decltype(from_tag)::type;
      using To = typename decltype(to_tag)::type;
      constexpr bool both_wide = std::is_same_v<From, Wide<From>> && std::is_same_v<To, Wide<To>>;
      if constexpr (both_wide || std::is_same_v<Wide<From>, To> || std::is_same_v<From, Wide<To>>) {
        loop = scalar_loop<From, To>;
        if constexpr (!c10::is_complex<From>::value && !c10::is_complex<To>::value) {
          if (use_vectors) loop = vector_loop<From, To>;
        }
      }
    });
  });
  return loop;
}

// A true division: multiplying by 1/255 gives other bits than torchvision's.
template <class To>
[[gnu::always_inline]] inline void divide_each(const char* __restrict src, char* __restrict dst,
                                               int64_t count) {
  To* out = reinterpret_cast<To*>(dst);
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<To>(static_cast<uint8_t>(src[i])) / 255;
}

template <class To>
TC_VECTOR_CODE void divide_vectors(const char* src, char* dst, int64_t count) {
  divide_each<To>(src, dst, count);
}

template <class To>
Loop unit_range_loop() {
  if (use_vectors) return divide_vectors<To>;
  return [](const char* src, char* dst, int64_t count) { divide_each<To>(src, dst, count); };
}

ScalarType widened(ScalarType dtype) {
  visit_dtype(dtype, [&](auto tag) {
    dtype = c10::CppTypeToScalarType<Wide<typename decltype(tag)::type>>::value;
  });
  return dtype;
}

}  // namespace

Caster::Caster(ScalarType from, ScalarType to, bool unit_range) {
  if (unit_range) {
    from = widened(to);
    steps_.push_back(from == ScalarType::Double ? unit_range_loop<double>()
                                                : unit_range_loop<float>());
  }
  for (const ScalarType next : {widened(from), widened(to), to}) {
    if (next != from) steps_.push_back(find_loop(from, next));
    from = next;
  }
  if (steps_.empty()) steps_.push_back(find_loop(from, to));
}

void Caster::operator()(const char* src, char* dst, int64_t count) const {
  alignas(64) char between[2][kRunLength * kLargestItem];
  for (size_t step = 0; step + 1 < steps_.size(); ++step) {
    steps_[step](src, between[step], count);
    src = between[step];
  }
  steps_.back()(src, dst, count);
}

}  // namespace tc
