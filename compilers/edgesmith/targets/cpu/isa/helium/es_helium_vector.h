/* What Helium adds to es_vector.h. Its floats take subnormal numbers as zero. */
#ifndef ES_HELIUM_VECTOR_H
#define ES_HELIUM_VECTOR_H

#include <arm_mve.h>

#include "es_vector.h"

ES_INTEGER_VECTORS(16, 8, 4)

/* GCC 12 converts and compares floats lane by lane. Clang 22 may fold a wrong power of two into a conversion. */
ES_INLINE es_i32x4 es_helium_floats(es_i32x4 x) {
    __asm__("vcvt.f32.s32 %q0, %q1" : "=w"(x) : "w"(x));
    return x;
}
ES_INLINE es_i32x4 es_helium_integers(es_i32x4 bits) {
    __asm__("vcvt.s32.f32 %q0, %q1" : "=w"(bits) : "w"(bits));
    return bits;
}
#undef ES_VECTOR_TO
#define ES_VECTOR_TO(V, x) _Generic((V){0}[0], float: (V)es_helium_floats((es_i32x4)(x)), default: (V)es_helium_integers((es_i32x4)(x)))
/* Clang 22 loses NaN where it recognises a minimum, a maximum or a test for NaN, so it may not see what is compared. */
ES_INLINE float32x4_t es_helium_compared(float32x4_t x) {
#ifdef __clang__
    __asm__("" : "+w"(x));
#endif
    return x;
}
/* With `gt`, `ge` and `eq`, which are false for a NaN. */
#define ES_HELIUM_MASK(predicate) (es_i32x4) vpselq_s32(vdupq_n_s32(-1), vdupq_n_s32(0), predicate)
#define es_helium_lt(a, b) ES_HELIUM_MASK(vcmpgtq_f32(es_helium_compared((float32x4_t)(b)), (float32x4_t)(a)))
#define es_helium_le(a, b) ES_HELIUM_MASK(vcmpgeq_f32(es_helium_compared((float32x4_t)(b)), (float32x4_t)(a)))
#define es_helium_eq(a, b) ES_HELIUM_MASK(vcmpeqq_f32(es_helium_compared((float32x4_t)(a)), (float32x4_t)(b)))

ES_FLOAT_VECTORS(4)

ES_INLINE es_f32x4 es_helium_or_nan(float32x4_t choice, es_f32x4 a, es_f32x4 b) {
    const float32x4_t x = (float32x4_t)a, y = (float32x4_t)b;
    return (es_f32x4)vpselq_f32(vpselq_f32(choice, y, vcmpeqq_f32(es_helium_compared(y), y)), x, vcmpeqq_f32(es_helium_compared(x), x));
}
ES_INLINE es_f32x4 es_helium_min(es_f32x4 a, es_f32x4 b) { return es_helium_or_nan(vminnmq_f32((float32x4_t)a, (float32x4_t)b), a, b); }
ES_INLINE es_f32x4 es_helium_max(es_f32x4 a, es_f32x4 b) { return es_helium_or_nan(vmaxnmq_f32((float32x4_t)a, (float32x4_t)b), a, b); }
#define es_min_f32x4 es_helium_min
#define es_max_f32x4 es_helium_max

/* GCC 12 takes its intrinsic for a predicated store to write every lane, and drops earlier stores to the others. */
#ifdef __clang__
#define ES_HELIUM_STORE_PART(intrinsic, instruction, p, v, bytes) intrinsic(p, v, vctp8q((uint32_t)(bytes)))
#else
#define ES_HELIUM_STORE_PART(intrinsic, instruction, p, v, bytes) \
    __asm__ volatile("vctp.8 %2\n vpst\n " instruction " %q1, [%0]" : : "l"(p), "w"(v), "r"(bytes) : "memory", "p0")
#endif

/* Each access is aligned to its elements, as UNALIGN_TRP demands. A part of a vector is stored under a predicate. */
#define ES_HELIUM_MEMORY(S, KIND, BITS, T, VECTOR, PART)                                      \
    ES_INLINE es##S es_helium_load##S(const void *p) { return (es##S)vld1q_##KIND((const T *)p); } \
    ES_INLINE void es_helium_store##S(void *p, es##S v, int first, int count) {          \
        if (first) es_store##S(p, v, first, count);                                     \
        else if (count == 128 / BITS) vst1q_##KIND((T *)p, (VECTOR)v);                  \
        else ES_HELIUM_STORE_PART(vst1q_p_##KIND, PART, (T *)p, (VECTOR)v, count * BITS / 8); \
    }
ES_HELIUM_MEMORY(_i8x16, s8, 8, int8_t, int8x16_t, "vstrbt.8")
ES_HELIUM_MEMORY(_u8x16, u8, 8, uint8_t, uint8x16_t, "vstrbt.8")
ES_HELIUM_MEMORY(_i16x8, s16, 16, int16_t, int16x8_t, "vstrht.16")
ES_HELIUM_MEMORY(_u16x8, u16, 16, uint16_t, uint16x8_t, "vstrht.16")
ES_HELIUM_MEMORY(_i32x4, s32, 32, int32_t, int32x4_t, "vstrwt.32")
ES_HELIUM_MEMORY(_f32x4, f32, 32, float, float32x4_t, "vstrwt.32")
#define es_load_i8x16 es_helium_load_i8x16
#define es_load_u8x16 es_helium_load_u8x16
#define es_load_i16x8 es_helium_load_i16x8
#define es_load_u16x8 es_helium_load_u16x8
#define es_load_i32x4 es_helium_load_i32x4
#define es_load_u32x4(p) (es_u32x4) es_helium_load_i32x4(p)
#define es_load_f32x4 es_helium_load_f32x4
#define es_store_i8x16 es_helium_store_i8x16
#define es_store_u8x16 es_helium_store_u8x16
#define es_store_i16x8 es_helium_store_i16x8
#define es_store_u16x8 es_helium_store_u16x8
#define es_store_i32x4 es_helium_store_i32x4
#define es_store_f32x4 es_helium_store_f32x4

ES_INLINE es_i32x4 es_widen_i8x4(const void *p) { return (es_i32x4)vldrbq_s32((const int8_t *)p); }
ES_INLINE es_i32x4 es_widen_u8x4(const void *p) { return (es_i32x4)vldrbq_u32((const uint8_t *)p); }
ES_INLINE es_i32x4 es_widen_i16x4(const int16_t *p) { return (es_i32x4)vldrhq_s32(p); }
ES_INLINE es_i32x4 es_widen_u16x4(const uint16_t *p) { return (es_i32x4)vldrhq_u32(p); }

/* The low bits of the first `count` lanes. */
ES_INLINE void es_helium_store8(void *p, es_i32x4 v, int count) {
    if (count == 4) vstrbq_s32((int8_t *)p, (int32x4_t)v);
    else ES_HELIUM_STORE_PART(vstrbq_p_s32, "vstrbt.32", (int8_t *)p, (int32x4_t)v, 4 * count);
}
ES_INLINE void es_helium_store16(void *p, es_i32x4 v, int count) {
    if (count == 4) vstrhq_s32((int16_t *)p, (int32x4_t)v);
    else ES_HELIUM_STORE_PART(vstrhq_p_s32, "vstrht.32", (int16_t *)p, (int32x4_t)v, 4 * count);
}

/* An intrinsic of two vectors of type T, on ours of type V. */
#define ES_HELIUM(V, intrinsic, T, a, b) (V) intrinsic((T)(a), (T)(b))
#define es_min_i32x4(a, b) ES_HELIUM(es_i32x4, vminq_s32, int32x4_t, a, b)
#define es_max_i32x4(a, b) ES_HELIUM(es_i32x4, vmaxq_s32, int32x4_t, a, b)
#define es_min_i16x8(a, b) ES_HELIUM(es_i16x8, vminq_s16, int16x8_t, a, b)
#define es_max_i16x8(a, b) ES_HELIUM(es_i16x8, vmaxq_s16, int16x8_t, a, b)
#define es_min_i8x16(a, b) ES_HELIUM(es_i8x16, vminq_s8, int8x16_t, a, b)
#define es_max_i8x16(a, b) ES_HELIUM(es_i8x16, vmaxq_s8, int8x16_t, a, b)
#define es_multiply_high_i32x4(a, b) ES_HELIUM(es_i32x4, vqrdmulhq_s32, int32x4_t, a, b)

ES_INLINE es_i32x4 es_helium_clamp(es_i32x4 v, int32_t offset, int32_t low, int32_t high) {
    if (!__builtin_constant_p(offset) || offset) v = (es_i32x4)vqaddq_n_s32((int32x4_t)v, offset);
    return es_min_i32x4(es_max_i32x4(v, es_splat_i32x4(low)), es_splat_i32x4(high));
}

/* The conversions saturate, and give 0 for NaN. */
#define es_steps_even_f32x4(x) es_helium_clamp((es_i32x4)vcvtnq_s32_f32((float32x4_t)(x)), 0, -(1 << 22), 1 << 22)
#define es_steps_away_f32x4(x) es_helium_clamp((es_i32x4)vcvtaq_s32_f32((float32x4_t)(x)), 0, -(1 << 22), 1 << 22)

/* Not by intrinsics, of which GCC 12 does not know that they read memory. */
#define ES_HELIUM_GATHER(NAME, V, I, instruction, scale)                                                  \
    ES_INLINE V NAME(const void *p, I index) {                                                            \
        V v;                                                                                              \
        __asm__(instruction " %q0, [%1, %q2" scale "]" : "=&w"(v) : "r"(p), "w"(index) : "memory");       \
        return v;                                                                                         \
    }
ES_HELIUM_GATHER(es_helium_gather_i8, es_i32x4, es_i32x4, "vldrb.s32", "")
ES_HELIUM_GATHER(es_helium_gather_u8, es_i32x4, es_i32x4, "vldrb.u32", "")
ES_HELIUM_GATHER(es_helium_gather_i16, es_i32x4, es_i32x4, "vldrh.s32", ", uxtw #1")
ES_HELIUM_GATHER(es_helium_gather_u16, es_i32x4, es_i32x4, "vldrh.u32", ", uxtw #1")
ES_HELIUM_GATHER(es_helium_gather_words, es_i32x4, es_i32x4, "vldrw.u32", ", uxtw #2")
ES_HELIUM_GATHER(es_lookup_u8x16, es_u8x16, es_u8x16, "vldrb.u8", "")
#define es_gather_i8x4 es_helium_gather_i8
#define es_gather_u8x4 es_helium_gather_u8
#define es_gather_i16x4 es_helium_gather_i16
#define es_gather_u16x4 es_helium_gather_u16
#define es_gather_i32x4 es_helium_gather_words
#define es_widen_f16x4(p) (es_f32x4) vcvtbq_f32_f16((float16x8_t)vldrhq_u32((const uint16_t *)(p)))
#define es_gather_f32x4(p, index) (es_f32x4) es_helium_gather_words(p, index)

ES_NARROWING_PACKS(helium, 16, 8, 4)

/* A rounding shift takes ties up, so a negative value gives up one first. A negative amount is to the right. */
ES_INLINE es_i32x4 es_rescale_twice_i32x4(es_i32x4 x, es_i32x4 mantissa, es_i32x4 exponent) {
    const es_i32x4 zero = {0}, right = es_min_i32x4(exponent, zero);
    const es_i32x4 high = es_multiply_high_i32x4(vshlq_s32((int32x4_t)x, (int32x4_t)es_max_i32x4(exponent, zero)), mantissa);
    return ES_HELIUM(es_i32x4, vrshlq_s32, int32x4_t, high + ((high & right) >> 31), right);
}
/* The same for negative exponents. */
ES_INLINE es_i32x4 es_rescale_down_i32x4(es_i32x4 x, es_i32x4 mantissa, es_i32x4 exponent) {
    const es_i32x4 high = es_multiply_high_i32x4(x, mantissa);
    return ES_HELIUM(es_i32x4, vrshlq_s32, int32x4_t, high + (high >> 31), exponent);
}
ES_INLINE es_i32x4 es_rescale_positive_i32x4(es_i32x4 x, es_i32x4 mantissa, es_i32x4 exponent) {
    return ES_HELIUM(es_i32x4, vrshlq_s32, int32x4_t, es_multiply_high_i32x4(x, mantissa), exponent);
}
ES_INLINE es_i32x4 es_rescale_up_i32x4(es_i32x4 x, es_i32x4 mantissa, es_i32x4 exponent) {
    return ES_HELIUM(es_i32x4, vrshlq_s32, int32x4_t, ES_HELIUM(es_i32x4, vqdmulhq_s32, int32x4_t, x, mantissa), exponent);
}

/* Other ties are where the product's low word is 0, and its high word ends in a half. That word then gives up one if
 * the tie goes down. Exponents above -2 are rare, and take the scalar routines. */
ES_INLINE es_i32x4 es_helium_round(es_i32x4 x, es_i32x4 mantissa, es_i32x4 exponent, int to_even) {
    const es_i32x4 high = ES_HELIUM(es_i32x4, vmulhq_s32, int32x4_t, x, mantissa), right = exponent + 1;
    const es_i32x4 is_whole = (es_u32x4)x * (es_u32x4)mantissa == 0;
    const es_i32x4 goes_down = to_even ? ~(es_i32x4)vshlq_s32((int32x4_t)high, (int32x4_t)right) & 1 : (es_i32x4)((es_u32x4)high >> 31);
    return ES_HELIUM(es_i32x4, vrshlq_s32, int32x4_t, high - (goes_down & is_whole), right);
}
__attribute__((noinline, unused)) static es_i32x4 es_helium_round_lanes(es_i32x4 x, es_i32x4 m, es_i32x4 e, int to_even) {
    for (int at = 0; at < 4; at++) x[at] = to_even ? es_rescale_even(x[at], m[at], e[at]) : es_rescale_away(x[at], m[at], e[at]);
    return x;
}
ES_INLINE es_i32x4 es_helium_rescale(es_i32x4 x, es_i32x4 m, es_i32x4 e, int to_even) {
    return vmaxvq_s32(-2, (int32x4_t)e) == -2 ? es_helium_round(x, m, e, to_even) : es_helium_round_lanes(x, m, e, to_even);
}
#define es_rescale_away_i32x4(x, m, e) es_helium_rescale(x, m, e, 0)
#define es_rescale_even_i32x4(x, m, e) es_helium_rescale(x, m, e, 1)

#endif
