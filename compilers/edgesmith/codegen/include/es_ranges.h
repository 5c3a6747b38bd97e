/* For arrays whose true shape is smaller than their bound. Such an array lies at the start of each axis of the bound,
 * with the bound's strides. */
#ifndef ES_RANGES_H
#define ES_RANGES_H

#include "es_scalar.h"

static inline size_t es_true_count(int rank, const int32_t *shape) {
    size_t count = 1;
    for (int axis = 0; axis < rank; axis++) count *= (size_t)shape[axis];
    return count;
}

/* Where element `at` of the true array lies. */
static inline size_t es_true_place(int rank, const int32_t *shape, const int32_t *bound, size_t at) {
    size_t place = 0, stride = 1;
    for (int axis = rank - 1; axis >= 0; at /= (size_t)shape[axis], stride *= (size_t)bound[axis], axis--)
        place += at % (size_t)shape[axis] * stride;
    return place;
}

/* How many of its elements lie side by side. */
static inline size_t es_true_run(int rank, const int32_t *shape, const int32_t *bound) {
    int axis = rank - 1;
    while (axis > 0 && shape[axis] == bound[axis]) axis--;
    return rank ? es_true_count(rank - axis, shape + axis) : 1;
}

/* Copies a row-major true array, of elements of `size` bytes, to its places. Returns the end of `from`. */
static inline const unsigned char *es_true_spread(void *to, const unsigned char *from, size_t size, int rank,
                                                  const int32_t *shape, const int32_t *bound) {
    const size_t count = es_true_count(rank, shape), run = es_true_run(rank, shape, bound);
    for (size_t at = 0; at < count; at += run)
        es_copy((unsigned char *)to + es_true_place(rank, shape, bound, at) * size, from + at * size, run * size);
    return from + count * size;
}

#endif
