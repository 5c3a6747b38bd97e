/* The tuned kernels' routines for NEON: 4 lanes of 32 bits. es_portable.h says what each routine means. */
#ifndef ES_NEON_H
#define ES_NEON_H

#include <arm_neon.h>

#include "es_scalar.h"

typedef float32x4_t neon_f;
typedef int32x4_t neon_i;

ES_INLINE neon_f neon_fload(const float *p) { return vld1q_f32(p); }
ES_INLINE void neon_fstore(float *p, neon_f v) { vst1q_f32(p, v); }
ES_INLINE neon_f neon_fsplat(float x) { return vdupq_n_f32(x); }
ES_INLINE neon_f neon_fadd(neon_f a, neon_f b) { return vaddq_f32(a, b); }
ES_INLINE neon_f neon_fmul(neon_f a, neon_f b) { return vmulq_f32(a, b); }
ES_INLINE neon_f neon_fdiv(neon_f a, neon_f b) { return vdivq_f32(a, b); }
ES_INLINE neon_f neon_fma(neon_f sum, neon_f a, neon_f b) { return vfmaq_f32(sum, b, a); }
/* The instructions fmin and fmax would also pass on a NaN in `a`. */
ES_INLINE neon_f neon_fmin(neon_f a, neon_f b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
ES_INLINE neon_f neon_fmax(neon_f a, neon_f b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
ES_INLINE neon_f neon_fmask(neon_f v, int32_t mask) { return vreinterpretq_f32_s32(vandq_s32(vreinterpretq_s32_f32(v), vdupq_n_s32(mask))); }

ES_INLINE neon_i neon_load(const void *p) { return vreinterpretq_s32_s8(vld1q_s8((const int8_t *)p)); }
ES_INLINE void neon_store(void *p, neon_i v) { vst1q_s8((int8_t *)p, vreinterpretq_s8_s32(v)); }
ES_INLINE neon_i neon_splat(int32_t x) { return vdupq_n_s32(x); }
/* Unsigned, since GCC takes signed vectors never to wrap. */
ES_INLINE neon_i neon_add(neon_i a, neon_i b) { return vreinterpretq_s32_u32(vaddq_u32(vreinterpretq_u32_s32(a), vreinterpretq_u32_s32(b))); }
ES_INLINE neon_i neon_sub(neon_i a, neon_i b) { return vreinterpretq_s32_u32(vsubq_u32(vreinterpretq_u32_s32(a), vreinterpretq_u32_s32(b))); }
ES_INLINE neon_i neon_min(neon_i a, neon_i b) { return vminq_s32(a, b); }
ES_INLINE neon_i neon_max(neon_i a, neon_i b) { return vmaxq_s32(a, b); }
ES_INLINE neon_i neon_shl(neon_i a, int bits) { return vshlq_s32(a, neon_splat(bits)); }
ES_INLINE neon_i neon_mask(neon_i v, int32_t mask) { return vandq_s32(v, neon_splat(mask)); }

ES_INLINE int32_t neon_word(const void *p) {
    int32_t word;
    es_copy(&word, p, sizeof word);
    return word;
}
ES_INLINE neon_i neon_widen(const int8_t *p) {
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(neon_word(p))))));
}
ES_INLINE neon_i neon_widen_shorts(const int16_t *p) { return vmovl_s16(vld1_s16(p)); }
/* The factors fit 16 bits, where a multiply is twice as fast. */
ES_INLINE neon_i neon_dot32(neon_i sum, neon_i a, neon_i b) { return vmlal_s16(sum, vmovn_s32(b), vmovn_s32(a)); }

/* Products of signed bytes, as they lie in memory: `load` gives each lane four and `load_pairs` two;
 * `splat_word` and `splat_pair` give all lanes the same ones; `sdot4` and `sdot2` add their products. */
#if defined(__ARM_FEATURE_DOTPROD)
ES_INLINE neon_i neon_splat_word(const int8_t *p) {
    float word;
    es_copy(&word, p, sizeof word);
    /* Hides the load, or Clang makes it an ld1r, which takes no offset; sdot can broadcast a lane itself. */
    __asm__("" : "+w"(word));
    return vreinterpretq_s32_f32(vdupq_n_f32(word));
}
ES_INLINE neon_i neon_sdot4(neon_i sum, neon_i a, neon_i b) { return vdotq_s32(sum, vreinterpretq_s8_s32(b), vreinterpretq_s8_s32(a)); }
#endif
/* These use the low half of a register. One product of bytes fits 16 bits; the sum of two might not. */
ES_INLINE neon_i neon_doubled(int8x8_t half) { return vreinterpretq_s32_s8(vcombine_s8(half, half)); }
ES_INLINE neon_i neon_load_pairs(const int8_t *p) { return neon_doubled(vld1_s8(p)); }
ES_INLINE neon_i neon_splat_pair(const int8_t *p) {
    int16_t pair;
    es_copy(&pair, p, sizeof pair);
    return neon_doubled(vreinterpret_s8_s16(vdup_n_s16(pair)));
}
ES_INLINE neon_i neon_sdot2(neon_i sum, neon_i a, neon_i b) {
    return vpadalq_s16(sum, vmull_s8(vget_low_s8(vreinterpretq_s8_s32(a)), vget_low_s8(vreinterpretq_s8_s32(b))));
}
/* sum - a * b, for factors of any size. */
ES_INLINE neon_i neon_less_product(neon_i sum, neon_i a, neon_i b) { return vmlsq_s32(sum, a, b); }

/* sqrdmulh is es_multiply_high, since a mantissa is never negative. A rounding shift takes ties up, so a
 * negative value gives up one first. */
ES_INLINE neon_i neon_rescale_twice(neon_i x, neon_i mantissa, neon_i exponent) {
    const neon_i zero = neon_splat(0), right = neon_min(exponent, zero);
    const neon_i high = vqrdmulhq_s32(vshlq_s32(x, neon_max(exponent, zero)), mantissa);
    return vrshlq_s32(vsraq_n_s32(high, vandq_s32(high, right), 31), right);
}
ES_INLINE neon_i neon_rescale_positive(neon_i x, neon_i mantissa, neon_i exponent) {
    return vrshlq_s32(vqrdmulhq_s32(x, mantissa), exponent);
}

/* One rounding needs the whole product. `shift` is negative, which is to the right. */
ES_INLINE int32x2_t neon_round_once(int64x2_t product, int64x2_t shift, int to_even) {
    const int64x2_t one = vdupq_n_s64(1);
    const int64x2_t lowered = to_even ? vsubq_s64(product, vbicq_s64(one, vshlq_s64(product, shift)))
                                      : vsraq_n_s64(product, product, 63);
    return vqmovn_s64(vrshlq_s64(lowered, shift));
}
ES_INLINE neon_i neon_rescale_once(neon_i x, neon_i mantissa, neon_i exponent, int to_even) {
    const neon_i shift = neon_sub(exponent, neon_splat(31));
    const int64x2_t low = vmull_s32(vget_low_s32(x), vget_low_s32(mantissa)), high = vmull_high_s32(x, mantissa);
    return vcombine_s32(neon_round_once(low, vmovl_s32(vget_low_s32(shift)), to_even),
                        neon_round_once(high, vmovl_high_s32(shift), to_even));
}

ES_INLINE neon_i neon_divide_away(neon_i x, int32_t divisor) {
    const neon_i half = vbslq_s32(vcgtzq_s32(x), neon_splat(divisor / 2), neon_splat(-(divisor / 2)));
    return vcvtq_s32_f32(neon_fdiv(vcvtq_f32_s32(neon_add(x, half)), neon_fsplat((float)divisor)));
}

ES_INLINE int16x8_t neon_halves(neon_i a, neon_i b, int zero_point) {
    const int16x8_t halves = vqmovn_high_s32(vqmovn_s32(a), b);
    return zero_point ? vqaddq_s16(halves, vdupq_n_s16((int16_t)zero_point)) : halves;
}
/* Each of the four vectors as a word of bytes. */
ES_INLINE neon_i neon_bytes(neon_i a, neon_i b, neon_i c, neon_i d, int zero_point, int low, int high) {
    int8x16_t bytes = vqmovn_high_s16(vqmovn_s16(neon_halves(a, b, zero_point)), neon_halves(c, d, zero_point));
    if (low > -128) bytes = vmaxq_s8(bytes, vdupq_n_s8((int8_t)low));
    return vreinterpretq_s32_s8(high < 127 ? vminq_s8(bytes, vdupq_n_s8((int8_t)high)) : bytes);
}
ES_INLINE void neon_store_word(int8_t *p, int32_t word) { es_copy(p, &word, sizeof word); }
ES_INLINE void neon_narrow(int8_t *p, neon_i v, int zero_point, int low, int high) {
    neon_store_word(p, vgetq_lane_s32(neon_bytes(v, v, v, v, zero_point, low, high), 0));
}
ES_INLINE void neon_narrow_shorts(int16_t *p, neon_i v, int low, int high) {
    vst1_s16(p, vmovn_s32(neon_min(neon_max(v, neon_splat(low)), neon_splat(high))));
}
ES_INLINE void neon_narrow4(int8_t *p, int8_t *q, int8_t *r, int8_t *s, neon_i a, neon_i b, neon_i c, neon_i d,
                            int zero_point, int low, int high) {
    const neon_i words = neon_bytes(a, b, c, d, zero_point, low, high);
    neon_store_word(p, vgetq_lane_s32(words, 0));
    neon_store_word(q, vgetq_lane_s32(words, 1));
    neon_store_word(r, vgetq_lane_s32(words, 2));
    neon_store_word(s, vgetq_lane_s32(words, 3));
}

#endif
