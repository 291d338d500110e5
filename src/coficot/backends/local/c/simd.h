/* Vectors of floats, as wide as the CPU has them. c_kernels.py builds and loads these files.
 *
 * Each kernel gives the same bits as the torch code that it replaces, so a seed draws the same chain
 * with or without a compiler. That is why floats are summed one after another, in torch's order.
 */
#pragma once
#include <immintrin.h>
#include <stdint.h>

#define UNROLL _Pragma("GCC unroll 32")
#define INLINE static inline __attribute__((always_inline))

typedef int64_t index_t;

#ifdef __AVX512F__
#define LANES 16
#define INTRINSIC(name) _mm512_##name
typedef __m512 floats;
typedef __m256i_u halves;
#else
#define LANES 8
#define INTRINSIC(name) _mm256_##name
typedef __m256 floats;
typedef __m128i_u halves;
#endif

#define splat INTRINSIC(set1_ps)
#define load_floats INTRINSIC(loadu_ps)
#define store_floats INTRINSIC(storeu_ps)
#define multiply_add INTRINSIC(fmadd_ps)
#define from_halves INTRINSIC(cvtph_ps)
#define to_half_precision(values) from_halves(INTRINSIC(cvtps_ph)(values, _MM_FROUND_TO_NEAREST_INT))
