/* What AArch64's NEON adds to es_vector.h. */
#ifndef ES_NEON_VECTOR_H
#define ES_NEON_VECTOR_H

#include <arm_neon.h>

#include "es_vector.h"

ES_INTEGER_VECTORS(16, 8, 4)
ES_FLOAT_VECTORS(4)

ES_INLINE int32x2_t es_neon_word(const void *p) {
    int32_t word;
    es_copy(&word, p, sizeof word);
    return vdup_n_s32(word);
}
ES_INLINE es_i32x4 es_widen_i8x4(const void *p) { return (es_i32x4)vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)es_neon_word(p)))); }
ES_INLINE es_i32x4 es_widen_u8x4(const void *p) { return (es_i32x4)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)es_neon_word(p)))); }
ES_INLINE es_i32x4 es_widen_i16x4(const int16_t *p) { return (es_i32x4)vmovl_s16(vld1_s16(p)); }
ES_INLINE es_i32x4 es_widen_u16x4(const uint16_t *p) { return (es_i32x4)vmovl_u16(vld1_u16(p)); }
ES_INLINE es_f32x4 es_widen_f16x4(const uint16_t *p) { return (es_f32x4)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p))); }

/* An intrinsic of two vectors of type T, on ours of type V. */
#define ES_NEON(V, intrinsic, T, a, b) (V) intrinsic((T)(a), (T)(b))
#define es_min_i32x4(a, b) ES_NEON(es_i32x4, vminq_s32, int32x4_t, a, b)
#define es_max_i32x4(a, b) ES_NEON(es_i32x4, vmaxq_s32, int32x4_t, a, b)
#define es_min_i8x16(a, b) ES_NEON(es_i8x16, vminq_s8, int8x16_t, a, b)
#define es_max_i8x16(a, b) ES_NEON(es_i8x16, vmaxq_s8, int8x16_t, a, b)
#define es_min_f32x4(a, b) ES_NEON(es_f32x4, vminq_f32, float32x4_t, a, b)
#define es_max_f32x4(a, b) ES_NEON(es_f32x4, vmaxq_f32, float32x4_t, a, b)
#define es_multiply_high_i32x4(a, b) ES_NEON(es_i32x4, vqrdmulhq_s32, int32x4_t, a, b)
#define es_sqrt_f32x4(x) (es_f32x4) vsqrtq_f32((float32x4_t)(x))

/* The conversions saturate, and give 0 for NaN. */
ES_INLINE es_i32x4 es_neon_limited(int32x4_t steps) { return es_max_i32x4(es_min_i32x4(steps, es_splat_i32x4(1 << 22)), es_splat_i32x4(-(1 << 22))); }
#define es_steps_even_f32x4(x) es_neon_limited(vcvtnq_s32_f32((float32x4_t)(x)))
#define es_steps_away_f32x4(x) es_neon_limited(vcvtaq_s32_f32((float32x4_t)(x)))

ES_INLINE es_i16x8 es_pack_i16x8(es_i32x4 a, es_i32x4 b) { return (es_i16x8)vqmovn_high_s32(vqmovn_s32((int32x4_t)a), (int32x4_t)b); }
ES_INLINE int16x8_t es_neon_halves(es_i32x4 a, es_i32x4 b, int16_t offset) {
    const int16x8_t halves = (int16x8_t)es_pack_i16x8(a, b);
    return offset ? vqaddq_s16(halves, vdupq_n_s16(offset)) : halves;
}
ES_INLINE es_i8x16 es_pack_i8x16(es_i32x4 a, es_i32x4 b, es_i32x4 c, es_i32x4 d, int16_t offset) {
    return (es_i8x16)vqmovn_high_s16(vqmovn_s16(es_neon_halves(a, b, offset)), es_neon_halves(c, d, offset));
}

/* Clang moves four bytes through scalar registers, unless they are one lane. */
ES_INLINE void es_neon_store(void *p, es_i8x16 v, int first, int count) {
    const int32_t word = ((es_i32x4)v)[first / 4];
    if (count == 4) es_copy(p, &word, sizeof word);
    else es_store_i8x16(p, v, first, count);
}
#define es_store_i8x16 es_neon_store

/* 64 entries at a time. An index past them leaves its lane as it is. */
ES_INLINE es_u8x16 es_lookup_u8x16(const void *table, es_u8x16 index) {
    const uint8_t *const entries = table;
    uint8x16_t found = vqtbl4q_u8(vld1q_u8_x4(entries), (uint8x16_t)index);
    found = vqtbx4q_u8(found, vld1q_u8_x4(entries + 64), (uint8x16_t)(index - 64));
    found = vqtbx4q_u8(found, vld1q_u8_x4(entries + 128), (uint8x16_t)(index - 128));
    return (es_u8x16)vqtbx4q_u8(found, vld1q_u8_x4(entries + 192), (uint8x16_t)(index - 192));
}

/* A rounding shift takes ties up, so a negative value gives up one first. A negative amount is to the right. */
ES_INLINE es_i32x4 es_rescale_twice_i32x4(es_i32x4 x, es_i32x4 mantissa, es_i32x4 exponent) {
    const es_i32x4 zero = {0}, right = es_min_i32x4(exponent, zero);
    const es_i32x4 high = es_multiply_high_i32x4(vshlq_s32((int32x4_t)x, (int32x4_t)es_max_i32x4(exponent, zero)), mantissa);
    return ES_NEON(es_i32x4, vrshlq_s32, int32x4_t, vsraq_n_s32((int32x4_t)high, (int32x4_t)(high & right), 31), right);
}
ES_INLINE es_i32x4 es_rescale_positive_i32x4(es_i32x4 x, es_i32x4 mantissa, es_i32x4 exponent) {
    return ES_NEON(es_i32x4, vrshlq_s32, int32x4_t, es_multiply_high_i32x4(x, mantissa), exponent);
}

ES_INLINE es_i32x4 es_rescale_up_i32x4(es_i32x4 x, es_i32x4 mantissa, es_i32x4 exponent) {
    return ES_NEON(es_i32x4, vrshlq_s32, int32x4_t, ES_NEON(es_i32x4, vqdmulhq_s32, int32x4_t, x, mantissa), exponent);
}

/* Other ties need the whole product. */
ES_INLINE int32x2_t es_neon_round(int64x2_t product, int64x2_t shift, int to_even) {
    const int64x2_t one = vdupq_n_s64(1);
    const int64x2_t lowered = to_even ? vsubq_s64(product, vbicq_s64(one, vshlq_s64(product, shift)))
                                      : vsraq_n_s64(product, product, 63);
    return vqmovn_s64(vrshlq_s64(lowered, shift));
}
ES_INLINE es_i32x4 es_neon_rescale(int32x4_t x, int32x4_t mantissa, int32x4_t exponent, int to_even) {
    const int32x4_t shift = vsubq_s32(exponent, vdupq_n_s32(31));
    const int64x2_t low = vmull_s32(vget_low_s32(x), vget_low_s32(mantissa)), high = vmull_high_s32(x, mantissa);
    return (es_i32x4)vcombine_s32(es_neon_round(low, vmovl_s32(vget_low_s32(shift)), to_even),
                                  es_neon_round(high, vmovl_high_s32(shift), to_even));
}
#define es_rescale_away_i32x4(x, m, e) es_neon_rescale((int32x4_t)(x), (int32x4_t)(m), (int32x4_t)(e), 0)
#define es_rescale_even_i32x4(x, m, e) es_neon_rescale((int32x4_t)(x), (int32x4_t)(m), (int32x4_t)(e), 1)

#endif
