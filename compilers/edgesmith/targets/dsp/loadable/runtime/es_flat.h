/* The kernels that have no window. All but the copy may write over their input. */
#ifndef ES_FLAT_H
#define ES_FLAT_H

#include "es_hvx_bytes.h"
#include "es_rounding.h"

/* Rescales one operand of an add to the common scale. A mask handles a shift of zero without a branch. */
ES_INLINE es_vector es_side(es_vector x, int lane, const struct es_sum *sum, int side) {
    const es_vector raised = es_raised_lane(x, lane, (int8_t)sum->sides[side].zero_point, sum->raise & 31);
    const es_vector high = es_high_product(raised, Q6_V_vsplat_R(sum->sides[side].mantissa));
    const int shift = sum->sides[side].shift & 31;
    const es_vector nudged = Q6_Vw_vadd_VwVw(high, Q6_V_vsplat_R((int32_t)(1u << shift >> 1)));
    return Q6_Vw_vasr_VwR(Q6_Vw_vasracc_VwVwR(nudged, Q6_V_vand_VV(high, Q6_V_vsplat_R(-(shift > 0))), 31), shift);
}

ES_INLINE void es_add_vectors(int rounding, const struct es_layer *layer, int8_t *y, const int8_t *a, const int8_t *b, int32_t bytes,
                              const struct es_sum *sum) {
    const struct es_limits limits = es_limits_of(layer);
    const es_vector mantissa = Q6_V_vsplat_R(sum->mantissa), shift = Q6_V_vsplat_R(sum->shift);
    const int32_t sign = sum->subtract ? -1 : 0x01010101;
    ES_ROLLED
    for (int32_t at = 0; at < bytes; at += 128) {
        const es_vector left = es_load(a + at), right = es_load(b + at);
        es_vector halves[4];
        ES_UNROLLED
        for (int lane = 0; lane < 4; lane++) {
            const es_vector total = Q6_Vw_vmpyiacc_VwVwRb(es_side(left, lane, sum, 0), es_side(right, lane, sum, 1), sign);
            halves[lane] = es_halves(rounding, total, mantissa, shift);
        }
        es_put(y + at, es_woven(halves, limits), bytes - at);
    }
}

ES_KERNEL void es_kernel_add(const struct es_layer *layer, int8_t *y, const int8_t *a, const int8_t *b, int32_t bytes, const void *constants) {
    const struct es_sum sum = *(const struct es_sum *)constants;
    ES_WITH_ROUNDING(layer->rounding, es_add_vectors, layer, y, a, b, bytes, &sum);
}

ES_KERNEL void es_kernel_table(int8_t *y, const int8_t *x, int32_t bytes, const es_vector *table) {
    const es_vector low = table[0], high = table[1];
    ES_ROLLED
    for (int32_t at = 0; at < bytes; at += 128) es_put(y + at, es_look_up(es_load(x + at), low, high), bytes - at);
}

/* The masks change nothing for a valid table. With a corrupt one, they keep the index in range and the total from going negative. */
ES_INLINE int32_t es_power(const int32_t *powers, int32_t distance) { return powers[distance & 255] & INT32_MAX; }

/* `powers` has the exponential of each distance below the greatest element, in Q0.31. */
ES_KERNEL void es_kernel_softmax(int8_t *y, const int8_t *x, uint32_t pixels, uint32_t depth, const int32_t *powers) {
    enum { SUM_BITS = 12 };
    for (; pixels > 0; pixels--, x += depth, y += depth) {
        int32_t best = INT8_MIN;
        int64_t total = 0;
        ES_ROLLED
        for (uint32_t at = 0; at < depth; at++) best = es_max_i32(best, x[at]);
        ES_ROLLED
        for (uint32_t at = 0; at < depth; at++) total += es_shift_away(es_power(powers, best - x[at]), SUM_BITS);
        const int32_t length = es_bit_length(total), reciprocal = es_softmax_reciprocal(total, length);
        ES_ROLLED
        for (uint32_t at = 0; at < depth; at++) {
            const int32_t share = es_shift_away(es_multiply_high(reciprocal, es_power(powers, best - x[at])), length + 3);
            y[at] = (int8_t)(es_min_i32(share, 255) - 128);
        }
    }
}

/* Pixels of `depth` bytes, which are `width` apart in the input and `channels` apart in the output. */
ES_KERNEL void es_kernel_copy(const struct es_layer *layer, int8_t *y, const int8_t *x, uint32_t pixels) {
    const uint32_t depth = layer->depth, from = layer->width, to = layer->channels;
    ES_ROLLED
    for (uint32_t at = 0; at < pixels; at++) {
        if (depth == 1) y[at * to] = x[at * from];
        else es_copy_exactly(y + at * to, x + at * from, (int32_t)depth);
    }
}

#endif
