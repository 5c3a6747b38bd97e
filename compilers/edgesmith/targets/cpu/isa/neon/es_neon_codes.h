/* Products of packed weights for NEON. `CodeProduct` in the compiler's records.py describes the routines. */
#ifndef ES_NEON_CODES_H
#define ES_NEON_CODES_H

#include "es_neon.h"

ES_INLINE neon_f neon_widen_halves(const uint16_t *p) { return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p))); }
ES_INLINE neon_i neon_nearest(neon_f x) { return vcvtnq_s32_f32(x); }
ES_INLINE neon_i neon_low_nibbles(neon_i w) { return neon_mask(w, 0x0f0f0f0f); }
ES_INLINE neon_i neon_high_nibbles(neon_i w) { return vreinterpretq_s32_u8(vshrq_n_u8(vreinterpretq_u8_s32(w), 4)); }

/* Without this, GCC moves all of a run's loads to its start, and spills them. */
#define ES_IN_REGISTER(vector) __asm__ volatile("" : "+w"(vector))
ES_INLINE neon_i neon_in_order(neon_i sums) {
    ES_IN_REGISTER(sums);
    return sums;
}

#if defined(__ARM_FEATURE_DOTPROD)
#define neon_sdot_lane(sums, a, w, lane) neon_in_order(vdotq_laneq_s32(sums, vreinterpretq_s8_s32(w), vreinterpretq_s8_s32(a), lane))
ES_INLINE neon_i neon_splat_bytes(const int8_t *p) { return neon_splat_word(p); }
#else
ES_INLINE neon_i neon_splat_bytes(const int8_t *p) { return neon_splat(neon_word(p)); }
#endif

#if defined(__ARM_FEATURE_MATMUL_INT8)
/* Eight bytes of each of two channels, from two vectors that have four of each of four. */
ES_INLINE neon_i neon_first_channels(neon_i w, neon_i next) { return vzip1q_s32(w, next); }
ES_INLINE neon_i neon_last_channels(neon_i w, neon_i next) { return vzip2q_s32(w, next); }
#endif

/* Four int16 sums for each lane, which hold the products of nibbles. */
typedef struct { int16x8_t low, high; } neon_shorts;
ES_INLINE neon_shorts neon_shorts_zero(void) { return (neon_shorts){vdupq_n_s16(0), vdupq_n_s16(0)}; }
ES_INLINE neon_i neon_shorts_total(neon_shorts sums) { return vpaddlq_s16(vpaddq_s16(sums.low, sums.high)); }
ES_INLINE neon_shorts neon_dot_nibbles(neon_shorts sums, neon_i a, neon_i w) {
    const int8x16_t x = vreinterpretq_s8_s32(a), codes = vreinterpretq_s8_s32(w);
    sums = (neon_shorts){vmlal_s8(sums.low, vget_low_s8(x), vget_low_s8(codes)), vmlal_high_s8(sums.high, x, codes)};
    ES_IN_REGISTER(sums.high);
    return sums;
}

/* Two int32 sums for each lane. One product of bytes fits 16 bits; the sum of two might not. */
typedef struct { int32x4_t low, high; } neon_words;
ES_INLINE neon_words neon_words_zero(void) { return (neon_words){vdupq_n_s32(0), vdupq_n_s32(0)}; }
ES_INLINE neon_i neon_words_total(neon_words sums) { return vpaddq_s32(sums.low, sums.high); }
ES_INLINE neon_words neon_dot_bytes(neon_words sums, neon_i a, neon_i w) {
    const int8x16_t x = vreinterpretq_s8_s32(a), codes = vreinterpretq_s8_s32(w);
    return (neon_words){vpadalq_s16(sums.low, vmull_s8(vget_low_s8(x), vget_low_s8(codes))), neon_in_order(vpadalq_s16(sums.high, vmull_high_s8(x, codes)))};
}

#endif
