// Which vector instructions this CPU has. The choice is made at run time, so one binary fits all.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#define TC_VECTOR_CODE [[gnu::target("avx2,f16c")]]
#elif defined(__aarch64__)
#include <arm_neon.h>
#define TC_VECTOR_CODE
#else
#define TC_VECTOR_CODE
#endif

namespace tc {

inline bool cpu_has_vectors() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("f16c");
#elif defined(__aarch64__)
  return true;
#else
  return false;
#endif
}

// Tests switch this off to compare the vector loops with the scalar ones.
inline bool use_vectors = cpu_has_vectors();

}  // namespace tc
