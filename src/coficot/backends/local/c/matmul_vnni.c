/* Matrix products in int8 and int7, for CPUs with AVX-512 and VNNI.
 *
 * The weights lie in the order in which they are used, so each thread reads one stream, and fetches
 * the next chunk from memory while it multiplies this one. Few rows then run at the speed of
 * memory, and many rows at the speed of the multipliers.
 */
#include "rounding.h"

#define PANEL 64   /* Outputs that are summed together: four vectors. */
#define GROUP 6    /* Rows that are summed together, which makes 24 sums in registers. */
#define CHUNK 1024 /* Inputs of a panel that all rows use before the next are read. */
#define AHEAD (CHUNK * PANEL)

typedef __m512i ints;

/* Lays out `weights` [outputs, width] as [panels][width / 4][PANEL][4], and notes for each output
 * the sum that cancels the 128 in the inputs. `outputs` is a multiple of PANEL. */
void pack(const int8_t *weights, index_t outputs, index_t width, int8_t *panels, int32_t *offsets) {
    ints rows = _mm512_mullo_epi32(_mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0), _mm512_set1_epi32(width));
#pragma omp parallel for
    for (index_t first = 0; first < outputs; first += LANES) {
        int8_t *to = panels + first / PANEL * PANEL * width + first % PANEL * 4;
        ints sums = {0};
        for (index_t k = 0; k < width; k += 4) {
            ints quads = _mm512_i32gather_epi32(rows, weights + first * width + k, 1);
            _mm512_store_si512(to + k * PANEL, quads);
            sums = _mm512_dpbusd_epi32(sums, _mm512_set1_epi8(-128), quads);
        }
        _mm512_storeu_si512(offsets + first, _mm512_sub_epi32(_mm512_setzero_si512(), sums));
    }
}

/* Adds `count` inputs' products to `rows` rows' sums. With every four inputs it asks for `lines`
 * cache lines, `stride` bytes further on each time. */
INLINE void add_products(const int rows, const int lines, const int8_t *weights, const uint8_t *bytes, index_t count,
                         ints *totals, const int8_t *fetch, index_t stride) {
    ints sums[GROUP * 4];
    UNROLL for (int i = 0; i < rows * 4; i++) sums[i] = totals[i];
    for (const int8_t *end = weights + count * PANEL; weights < end; bytes += GROUP * SIDE)
        UNROLL for (int step = 0; step < SIDE; step += 4, weights += 4 * PANEL, fetch += stride) {
            ints own[4];
            UNROLL for (int j = 0; j < 4; j++) own[j] = _mm512_load_si512(weights + 64 * j);
            UNROLL for (int line = 0; line < lines; line++) _mm_prefetch((const char *)fetch + 64 * line, _MM_HINT_T1);
            UNROLL for (int row = 0; row < rows; row++) {
                ints inputs = _mm512_broadcastd_epi32(_mm_loadu_si32(bytes + row * SIDE + step));
                /* With the intrinsic, GCC copies each sum to another register and back. */
                UNROLL for (int j = 0; j < 4; j++)
                    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums[4 * row + j]) : "v"(inputs), "v"(own[j]));
            }
        }
    UNROLL for (int i = 0; i < rows * 4; i++) totals[i] = sums[i];
}

/* One chunk for all the rows. Each group of rows fetches its share of the next chunk. */
static void add_chunk(const int8_t *weights, const uint8_t *bytes, index_t count, index_t rows, index_t width, ints *totals) {
    index_t groups = (rows + GROUP - 1) / GROUP, stride = (4 * PANEL + groups - 1) / groups;
    for (index_t group = 0; group < groups; group++, bytes += GROUP * width, totals += GROUP * 4) {
        const int8_t *fetch = weights + AHEAD + group * stride * count / 4;
#define CASE(size)                                                                       \
    case size:                                                                           \
        if (stride > 128) add_products(size, 4, weights, bytes, count, totals, fetch, stride);      \
        else if (stride > 64) add_products(size, 2, weights, bytes, count, totals, fetch, stride);  \
        else add_products(size, 1, weights, bytes, count, totals, fetch, stride);                   \
        break;
        switch (group + 1 < groups ? GROUP : rows - group * GROUP) { CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) }
    }
}

/* `x` [rows, width] times packed weights, into `output` [rows, outputs]. `mixed` is scratch space
 * for a row of each thread, and `bytes` for whole groups of rows. The caller keeps `rows` small. */
void multiply(const float *x, index_t rows, index_t width, const float *smoothing,
              const int8_t *panels, const int32_t *offsets, const float *scales, index_t outputs,
              index_t format, float *mixed, uint8_t *bytes, float *output) {
    float row_scales[rows];
#pragma omp parallel
    {
        float *own = NULL;
#pragma omp for
        for (index_t row = 0; row < rows; row++) {
            own = own ? own : mixed + row * width;
            row_scales[row] = rotate(x + row * width, smoothing, width, own);
            uint8_t *to = bytes + row / GROUP * GROUP * width + row % GROUP * SIDE;
            for (index_t k = 0; k < width; k += SIDE) round_inputs(own + k, row_scales[row], format, to + k * GROUP);
        }
#pragma omp for schedule(guided) nowait
        for (index_t first = 0; first < outputs; first += PANEL) {
            ints totals[4 * rows];
            for (index_t i = 0; i < 4 * rows; i++) totals[i] = _mm512_loadu_si512(offsets + first + i % 4 * LANES);
            for (index_t k = 0; k < width; k += CHUNK)
                add_chunk(panels + first * width + k * PANEL, bytes + k * GROUP, width - k < CHUNK ? width - k : CHUNK, rows, width, totals);
            for (index_t i = 0; i < 4 * rows; i++) {
                floats scaled = _mm512_cvtepi32_ps(totals[i]) * load_floats(scales + first + i % 4 * LANES);
                store_floats(output + i / 4 * outputs + first + i % 4 * LANES, scaled * row_scales[i / 4]);
            }
        }
    }
}
