/* Matrix products in int7, for CPUs with AVX2 and no VNNI.
 *
 * AVX2 multiplies bytes into 16-bit sums of two. Widening each sum to 32 bits takes as long again,
 * so `add_tile` first adds four of them in 16 bits. That lane of eight products cannot overflow if
 * |weights| * |inputs| < 2^15 (Cauchy-Schwarz). The lengths are checked for each tile, and the few
 * tiles that fail take the slower way.
 */
#include <string.h>

#include "rounding.h"

#define AHEAD 2048 /* How far ahead weights are prefetched, in bytes. */

typedef __m256i ints;

static inline ints load(const void *from) { return _mm256_loadu_si256((const ints *)from); }

static inline ints broadcast4(const void *from) {
    return _mm256_castps_si256(_mm256_broadcast_ss((const float *)from));
}

static inline ints widen(ints pairs) { return _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)); }

static inline int32_t largest(ints values) {
    __m128i half = _mm_max_epi32(_mm256_castsi256_si128(values), _mm256_extracti128_si256(values, 1));
    half = _mm_max_epi32(half, _mm_shuffle_epi32(half, 0x4e));
    return _mm_cvtsi128_si32(_mm_max_epi32(half, _mm_shuffle_epi32(half, 0xb1)));
}

/* Lays out `weights` [outputs, width] as tiles, each [4 steps][16 outputs][4 inputs], and notes
 * the squared length of each tile's longest lane. `outputs` is a multiple of SIDE. */
void pack(const int8_t *weights, index_t outputs, index_t width, int8_t *tiles, int32_t *lengths) {
#pragma omp parallel for
    for (index_t first = 0; first < outputs; first += SIDE)
        for (index_t k = 0; k < width; k += SIDE) {
            index_t tile = (first * width / SIDE + k) / SIDE;
            ints longest = _mm256_setzero_si256();
            for (int j = 0; j < SIDE; j += 4) {
                __m128 words[4];
                UNROLL for (int i = 0; i < 4; i++)
                    words[i] = _mm_loadu_ps((const float *)(weights + (first + j + i) * width + k));
                _MM_TRANSPOSE4_PS(words[0], words[1], words[2], words[3]);
                ints squares = _mm256_setzero_si256();
                UNROLL for (int step = 0; step < 4; step++) {
                    _mm_storeu_ps((float *)(tiles + tile * SIDE * SIDE + step * 64 + j * 4), words[step]);
                    ints wide = _mm256_cvtepi8_epi16(_mm_castps_si128(words[step]));
                    squares = _mm256_add_epi32(squares, _mm256_madd_epi16(wide, wide));
                }
                longest = _mm256_max_epi32(longest, squares);
            }
            lengths[tile] = largest(longest);
        }
}

/* The largest squared length of a lane of weights that is safe with these rows' inputs. */
static int32_t safe_length(const uint8_t *bytes, index_t rows) {
    __m128i longest = _mm_set1_epi32(1);
    for (index_t row = 0; row < rows; row++) {
        ints wide = _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)(bytes + row * SIDE)));
        wide = _mm256_sub_epi16(wide, _mm256_set1_epi16(128));
        wide = _mm256_madd_epi16(wide, wide);
        __m128i squares = _mm_add_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
        longest = _mm_max_epi32(longest, _mm_add_epi32(squares, _mm_shuffle_epi32(squares, 0x4e)));
    }
    return INT16_MAX * INT16_MAX / largest(_mm256_broadcastsi128_si256(longest));
}

/* Adds one tile's products to each row's SIDE sums. The tile stays in registers. */
static inline void add_tile(const int8_t *tile, const uint8_t *bytes, index_t rows, ints *sums) {
    ints weights[8], offsets[2] = {0};
    UNROLL for (int i = 0; i < 8; i++) {
        weights[i] = load(tile + 32 * i);
        /* Cancels the 128 in each input. The 16-bit sums may wrap on the way, but end in range. */
        offsets[i % 2] = _mm256_sub_epi16(offsets[i % 2], _mm256_maddubs_epi16(_mm256_set1_epi8(-128), weights[i]));
    }
    _Pragma("GCC unroll 2") for (index_t row = 0; row < rows; row++, bytes += SIDE, sums += 2) {
        ints left = offsets[0], right = offsets[1];
        UNROLL for (int step = 0; step < 4; step++) {
            ints inputs = broadcast4(bytes + 4 * step);
            left = _mm256_add_epi16(left, _mm256_maddubs_epi16(inputs, weights[2 * step]));
            right = _mm256_add_epi16(right, _mm256_maddubs_epi16(inputs, weights[2 * step + 1]));
            __asm__("" : "+x"(left), "+x"(right)); /* Or GCC reorders the sums, and runs out of registers. */
        }
        sums[0] = _mm256_add_epi32(sums[0], widen(left));
        sums[1] = _mm256_add_epi32(sums[1], widen(right));
    }
}

/* The same for any inputs. */
static void add_tile_widely(const int8_t *tile, const uint8_t *bytes, index_t rows, ints *sums) {
    for (int half = 0; half < 2; half++) {
        ints weights[4], offset = _mm256_setzero_si256();
        UNROLL for (int step = 0; step < 4; step++) {
            weights[step] = load(tile + 64 * step + 32 * half);
            offset = _mm256_sub_epi32(offset, widen(_mm256_maddubs_epi16(_mm256_set1_epi8(-128), weights[step])));
        }
        for (index_t row = 0; row < rows; row++) {
            ints sum = _mm256_add_epi32(offset, sums[2 * row + half]);
            UNROLL for (int step = 0; step < 4; step++) {
                ints inputs = broadcast4(bytes + row * SIDE + 4 * step);
                sum = _mm256_add_epi32(sum, widen(_mm256_maddubs_epi16(inputs, weights[step])));
            }
            sums[2 * row + half] = sum;
        }
    }
}

/* `x` [rows, width] times packed weights, into `output` [rows, outputs].
 * `mixed` and `bytes` are scratch space of the size of `x`. The caller keeps `rows` small. */
void multiply(const float *x, index_t rows, index_t width, const float *smoothing,
              const int8_t *tiles, const int32_t *lengths, const float *scales, index_t outputs,
              index_t format, float *mixed, uint8_t *bytes, float *output) {
    index_t depth = width / SIDE;
    float row_scales[rows];
    int32_t safe[depth];
#pragma omp parallel
    {
#pragma omp for
        for (index_t row = 0; row < rows; row++)
            row_scales[row] = rotate(x + row * width, smoothing, width, mixed + row * width);
#pragma omp for
        for (index_t k = 0; k < depth; k++) {
            for (index_t row = 0; row < rows; row++)
                round_inputs(mixed + row * width + k * SIDE, row_scales[row], format, bytes + (k * rows + row) * SIDE);
            safe[k] = safe_length(bytes + k * rows * SIDE, rows);
        }
#pragma omp for schedule(guided) nowait
        for (index_t first = 0; first < outputs; first += SIDE) {
            ints sums[2 * rows];
            memset(sums, 0, sizeof sums);
            for (index_t k = 0; k < depth; k++) {
                index_t number = first / SIDE * depth + k;
                const int8_t *tile = tiles + number * SIDE * SIDE;
                UNROLL for (int line = 0; line < 4; line++) __builtin_prefetch(tile + AHEAD + 64 * line);
                if (lengths[number] <= safe[k]) add_tile(tile, bytes + k * rows * SIDE, rows, sums);
                else add_tile_widely(tile, bytes + k * rows * SIDE, rows, sums);
            }
            for (index_t i = 0; i < 2 * rows; i++) {
                __m256 scaled = _mm256_cvtepi32_ps(sums[i]) * _mm256_loadu_ps(scales + first + i % 2 * 8);
                _mm256_storeu_ps(output + i / 2 * outputs + first + i % 2 * 8, scaled * row_scales[i / 2]);
            }
        }
    }
}
