/* Sums of products by packed weights, for a panel of 64 channels. kernels/packed.py has the layout. */
#ifndef ES_HVX_PACKED_H
#define ES_HVX_PACKED_H

#include "es_hvx.h"

/* A finite float16's value. Its bits are those of a float 2^112 times smaller, and this core keeps subnormal ones. */
ES_INLINE float es_from_half(uint16_t bits) {
    return es_from_signed_bits((int32_t)((uint32_t)(int16_t)bits << 13 & 0x8fffffffu)) * 0x1p112f;
}

/* sums[channel] = start + the sum of code * step. With two planes, a step is 256 * high + low. */
ES_INLINE void es_packed_sums(es_vector *sums, const es_vector *codes, int bits, const int32_t *low, const int32_t *high,
                              int planes, int32_t words, int32_t start) {
    const es_vector mask = es_splat8(15);
    es_vector a = Q6_V_vsplat_R(start), b = a, high_a = Q6_V_vzero(), high_b = high_a;
    for (int32_t at = 0; at < words; at++) {
        const es_vector read = *codes++;
        const es_vector left = bits == 4 ? Q6_V_vand_VV(read, mask) : read;
        const es_vector right = bits == 4 ? Q6_Vub_vlsr_VubR(read, 4) : *codes++;
        a = Q6_Vw_vrmpyacc_VwVubRb(a, left, low[at]);
        b = Q6_Vw_vrmpyacc_VwVubRb(b, right, low[at]);
        if (planes == 2) {
            high_a = Q6_Vw_vrmpyacc_VwVubRb(high_a, left, high[at]);
            high_b = Q6_Vw_vrmpyacc_VwVubRb(high_b, right, high[at]);
        }
    }
    sums[0] = planes == 2 ? Q6_Vw_vaslacc_VwVwR(a, high_a, 8) : a;
    sums[1] = planes == 2 ? Q6_Vw_vaslacc_VwVwR(b, high_b, 8) : b;
}

#endif
