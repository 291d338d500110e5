/* Attention over the paged cache.
 *
 * `tables` [tokens, pages] lists each token's pages, of which it reads those up to its position.
 * Query heads that share a key head go several at a time, so that each load serves them all. A few
 * neighbouring tokens take each page in turn: mostly they share it, and it is then read once.
 */
#include <stddef.h>

#include "simd.h"

#define PAGE 32          /* Tokens in a page of the attention cache. */
#define RUN (32 / LANES) /* Vectors in a run of 32 floats. */
#define HEADS (8 / RUN)  /* Heads at a time, which makes eight sums in registers. */
#define NEIGHBOURS 8

INLINE index_t least(index_t a, index_t b) { return a < b ? a : b; }

/* Where each of the heads from `first` has this token's row. Past `end`, the last one is repeated. */
INLINE void find_rows(index_t first, index_t end, index_t tokens, index_t token, index_t *rows) {
    UNROLL for (int i = 0; i < HEADS; i++) rows[i] = least(first + i, end - 1) * tokens + token;
}

/* The page that is read after this token's, among the neighbours from `first` to `end`. */
INLINE int32_t next_page(const int32_t *tables, index_t pages, index_t first, index_t end, index_t token, index_t page) {
    return token + 1 < end ? tables[(token + 1) * pages + page] : tables[first * pages + least(page + 1, pages - 1)];
}

/* One page's scores. Meanwhile it fetches `next`, if that is not null. */
INLINE void score_page(const float *query, const index_t *rows, const float *key, const float *next, index_t width, floats *sums) {
    for (index_t d = 0; d < width; d++) {
        if (next) UNROLL for (int i = 0; i < 2; i++) __builtin_prefetch(next + d * PAGE + 16 * i, 0, 2);
        UNROLL for (int i = 0; i < 8; i++)
            sums[i] = multiply_add(splat(query[rows[i / RUN] * width + d]), load_floats(key + d * PAGE + i % RUN * LANES), sums[i]);
    }
}

/* `query` [heads, tokens, width] and `keys` [.., kv_heads, width, PAGE] give `scores`
 * [heads, tokens, pages * PAGE], which are zero on the pages past a token's own. */
void score_keys(const float *query, const float *keys, const int32_t *tables, const int64_t *positions,
                index_t heads, index_t kv_heads, index_t tokens, index_t pages, index_t width, float *scores) {
    index_t group = heads / kv_heads;
#pragma omp parallel for collapse(2) schedule(dynamic)
    for (index_t kv = 0; kv < kv_heads; kv++)
        for (index_t first = 0; first < tokens; first += NEIGHBOURS) {
            index_t end = least(first + NEIGHBOURS, tokens), rows[HEADS];
            for (index_t page = 0; page < pages; page++)
                for (index_t token = first; token < end; token++) {
                    const float *key = keys + (tables[token * pages + page] * kv_heads + kv) * width * PAGE;
                    const float *next = keys + (next_page(tables, pages, first, end, token, page) * kv_heads + kv) * width * PAGE;
                    for (index_t head = kv * group; head < (kv + 1) * group; head += HEADS) {
                        floats sums[8] = {0};
                        find_rows(head, (kv + 1) * group, tokens, token, rows);
                        if (page * PAGE <= positions[token]) {
                            if (next == key) score_page(query, rows, key, NULL, width, sums);
                            else score_page(query, rows, key, next, width, sums);
                        }
                        UNROLL for (int i = 0; i < 8; i++)
                            store_floats(scores + (rows[i / RUN] * pages + page) * PAGE + i % RUN * LANES, sums[i]);
                    }
                }
        }
}

/* Adds the first `count` of a page's values to the rows' outputs, and fetches `next` meanwhile. */
INLINE void sum_page(const float *weights, index_t context, const index_t *rows, const uint16_t *value, const uint16_t *next,
                     index_t count, index_t width, float *output) {
    float own[HEADS][PAGE];
    UNROLL for (int i = 0; i < 8; i++)
        store_floats(own[i / RUN] + i % RUN * LANES, to_half_precision(load_floats(weights + rows[i / RUN] * context + i % RUN * LANES)));
    for (index_t d = 0; d < width; d += 32) {
        floats sums[8];
        UNROLL for (int i = 0; i < 8; i++) sums[i] = load_floats(output + rows[i / RUN] * width + d + i % RUN * LANES);
        for (index_t p = 0; p < count; p++) {
            __builtin_prefetch(next + (d + p) * 32, 0, 2);
            UNROLL for (int i = 0; i < 8; i++)
                sums[i] = multiply_add(splat(own[i / RUN][p]), from_halves(((const halves *)(value + p * width + d))[i % RUN]), sums[i]);
        }
        UNROLL for (int i = 0; i < 8; i++) store_floats(output + rows[i / RUN] * width + d + i % RUN * LANES, sums[i]);
    }
}

/* `weights`, shaped as `scores`, and float16 `values` [.., kv_heads, PAGE, width] give `output`
 * [heads, tokens, width], which must start at zero. `width` is a multiple of 32. */
void sum_values(const float *weights, const uint16_t *values, const int32_t *tables, const int64_t *positions,
                index_t heads, index_t kv_heads, index_t tokens, index_t pages, index_t width, float *output) {
    index_t group = heads / kv_heads;
#pragma omp parallel for collapse(2) schedule(dynamic)
    for (index_t kv = 0; kv < kv_heads; kv++)
        for (index_t first = 0; first < tokens; first += NEIGHBOURS) {
            index_t end = least(first + NEIGHBOURS, tokens), rows[HEADS];
            for (index_t page = 0; page < pages; page++)
                for (index_t token = first; token < end; token++) {
                    const uint16_t *value = values + (tables[token * pages + page] * kv_heads + kv) * PAGE * width;
                    const uint16_t *next = values + (next_page(tables, pages, first, end, token, page) * kv_heads + kv) * PAGE * width;
                    index_t count = least(positions[token] + 1 - page * PAGE, PAGE);
                    for (index_t head = kv * group; count > 0 && head < (kv + 1) * group; head += HEADS) {
                        find_rows(head, (kv + 1) * group, tokens, token, rows);
                        sum_page(weights + page * PAGE, pages * PAGE, rows, value, next, count, width, output);
                    }
                }
            for (index_t head = kv * group; head < (kv + 1) * group; head++)
                for (index_t i = (head * tokens + first) * width; i < (head * tokens + end) * width; i += LANES)
                    store_floats(output + i, to_half_precision(load_floats(output + i)));
        }
}
