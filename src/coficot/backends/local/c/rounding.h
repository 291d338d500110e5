/* Rounding a matrix product's inputs to 8 bits, as `TorchIntKernel` in matmul.py does. */
#pragma once
#include "simd.h"

#define BLOCK 64 /* Channels that one Hadamard matrix mixes. */
#define SIDE 16  /* Inputs that are rounded, and stored, together. */
#define PARTS (BLOCK / LANES)

typedef int32_t words __attribute__((vector_size(sizeof(floats))));

/* One block times the Hadamard matrix, whose entry (k, j) has the sign of the parity of k & j.
 * Until a bit of k has been set, outputs that differ only in that bit share one running sum. */
INLINE void hadamard(const float *block, const floats *signs, floats *sums) {
    sums[0] = splat(0);
    UNROLL for (int high = 0; high < PARTS; high++) {
        int distinct = high ? 2 << (31 - __builtin_clz(high)) : 1;
        if (2 * high == distinct) UNROLL for (int j = 0; j < high; j++) sums[high + j] = sums[j];
        UNROLL for (int low = 0; low < LANES; low++) {
            floats term = splat(block[LANES * high + low]);
            UNROLL for (int j = 0; j < distinct; j++)
                sums[j] = multiply_add(term, __builtin_parity(high & j) ? -signs[low] : signs[low], sums[j]);
        }
    }
}

/* Smooths and rotates one row into `mixed`, and gives the scale that takes its peak to 127. */
static float rotate(const float *x, const float *smoothing, index_t width, float *mixed) {
    floats signs[LANES], sums[PARTS];
    UNROLL for (int k = 0; k < LANES; k++)
        UNROLL for (int j = 0; j < LANES; j++) signs[k][j] = __builtin_parity(k & j) ? -0.125f : 0.125f;
    for (index_t k = 0; k < width; k += LANES) store_floats(mixed + k, load_floats(x + k) * load_floats(smoothing + k));
    words peaks = {0};
    for (float *block = mixed; block < mixed + width; block += BLOCK) {
        hadamard(block, signs, sums);
        UNROLL for (int j = 0; j < PARTS; j++) {
            store_floats(block + LANES * j, sums[j]);
            /* As integers, sizes keep their order, and a NaN is the largest of all. */
            words sizes = (words)sums[j] & INT32_MAX, larger = sizes > peaks;
            peaks = (sizes & larger) | (peaks & ~larger);
        }
    }
    union { int32_t bits; float value; } top = {0};
    for (int j = 0; j < LANES; j++) top.bits = peaks[j] > top.bits ? peaks[j] : top.bits;
    return (top.value < 1e-20f ? 1e-20f : top.value) / 127;
}

/* Rounds SIDE numbers to bytes in which 128 stands for zero. `format` is 8 for int8, which rounds
 * a half up, or 7 for int7, which rounds it to the even side. */
INLINE void round_inputs(const float *mixed, float scale, index_t format, uint8_t *bytes) {
    __m256 low = _mm256_loadu_ps(mixed) / scale, high = _mm256_loadu_ps(mixed + 8) / scale;
    __m256i both = format == 8
        ? _mm256_packs_epi32(_mm256_cvttps_epi32(low + 128.5f), _mm256_cvttps_epi32(high + 128.5f))
        : _mm256_packs_epi32(_mm256_cvtps_epi32(low + 128.0f), _mm256_cvtps_epi32(high + 128.0f));
    both = _mm256_permute4x64_epi64(both, 0xd8);
    _mm_storeu_si128((__m128i *)bytes, _mm_packus_epi16(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1)));
}
