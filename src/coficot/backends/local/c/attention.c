/* Attention over the paged cache.
 *
 * `tables` [tokens, pages] lists each token's pages, of which it reads those up to its position.
 * Query heads that share a key head go several at a time, so that each load serves them all.
 */
#include "simd.h"

#define PAGE 32             /* Tokens in a page of the attention cache. */
#define RUN (32 / LANES)    /* Vectors in a run of 32 floats. */
#define HEADS (8 / RUN)     /* Heads at a time, which makes eight sums in registers. */

/* Where each of the heads from `first` has this token's row. Past `end`, the last one is repeated. */
INLINE void find_rows(index_t first, index_t end, index_t tokens, index_t token, index_t *rows) {
    UNROLL for (int i = 0; i < HEADS; i++) rows[i] = (first + i < end ? first + i : end - 1) * tokens + token;
}

/* `query` [heads, tokens, width] and `keys` [.., kv_heads, width, PAGE] give `scores`
 * [heads, tokens, pages * PAGE], which are zero on the pages past a token's own. */
void score_keys(const float *query, const float *keys, const int32_t *tables, const int64_t *positions,
                index_t heads, index_t kv_heads, index_t tokens, index_t pages, index_t width, float *scores) {
    index_t group = heads / kv_heads;
#pragma omp parallel for collapse(2)
    for (index_t kv = 0; kv < kv_heads; kv++)
        for (index_t token = 0; token < tokens; token++)
            for (index_t page = 0; page < pages; page++)
                for (index_t head = kv * group; head < (kv + 1) * group; head += HEADS) {
                    index_t rows[HEADS];
                    find_rows(head, (kv + 1) * group, tokens, token, rows);
                    const float *key = keys + (tables[token * pages + page] * kv_heads + kv) * width * PAGE;
                    floats sums[8] = {0};
                    if (page * PAGE <= positions[token])
                        for (index_t d = 0; d < width; d++)
                            UNROLL for (int i = 0; i < 8; i++)
                                sums[i] = multiply_add(splat(query[rows[i / RUN] * width + d]),
                                                       load_floats(key + d * PAGE + i % RUN * LANES), sums[i]);
                    UNROLL for (int i = 0; i < 8; i++)
                        store_floats(scores + (rows[i / RUN] * pages + page) * PAGE + i % RUN * LANES, sums[i]);
                }
}

/* `weights`, shaped as `scores`, and float16 `values` [.., kv_heads, PAGE, width] give `output`
 * [heads, tokens, width]. `weights` are rounded in place. `width` is a multiple of 32. */
void sum_values(float *weights, const uint16_t *values, const int32_t *tables, const int64_t *positions,
                index_t heads, index_t kv_heads, index_t tokens, index_t pages, index_t width, float *output) {
    index_t group = heads / kv_heads;
#pragma omp parallel for collapse(2)
    for (index_t kv = 0; kv < kv_heads; kv++)
        for (index_t token = 0; token < tokens; token++)
            for (index_t head = kv * group; head < (kv + 1) * group; head += HEADS) {
                index_t rows[HEADS], seen = positions[token] + 1;
                float *own[HEADS];
                find_rows(head, (kv + 1) * group, tokens, token, rows);
                UNROLL for (int i = 0; i < HEADS; i++) {
                    own[i] = weights + rows[i] * pages * PAGE;
                    for (index_t p = 0; p < seen; p += LANES) store_floats(own[i] + p, to_half_precision(load_floats(own[i] + p)));
                }
                for (index_t d = 0; d < width; d += 32) {
                    floats sums[8] = {0};
                    for (index_t start = 0; start < seen; start += PAGE) {
                        const uint16_t *value = values + (tables[token * pages + start / PAGE] * kv_heads + kv) * PAGE * width + d;
                        index_t end = start + PAGE < seen ? start + PAGE : seen;
                        for (index_t p = start; p < end; p++, value += width)
                            UNROLL for (int i = 0; i < 8; i++)
                                sums[i] = multiply_add(splat(own[i / RUN][p]), from_halves(((const halves *)value)[i % RUN]), sums[i]);
                    }
                    UNROLL for (int i = 0; i < 8; i++)
                        store_floats(output + rows[i / RUN] * width + d + i % RUN * LANES, to_half_precision(sums[i]));
                }
            }
}
