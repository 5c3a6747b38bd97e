/* The tuned kernels' routines in plain C11: 4 lanes of 32 bits, which a compiler keeps in vector or scalar registers.
 * Each vector ISA's header defines the same ones, and the products that its record names. */
#ifndef ES_PORTABLE_H
#define ES_PORTABLE_H

#include "es_scalar.h"

typedef struct { float lane[4]; } portable_f;
typedef struct { int32_t lane[4]; } portable_i;

/* Makes a loop keep and step these two pointers. Compilers prefer a shared index, which costs Thumb a register and an add. */
#if defined(__GNUC__) && defined(__thumb__)
#define ES_STEPPED(p, q) __asm__("" : "+r"(p), "+r"(q))
#else
#define ES_STEPPED(p, q) (void)0
#endif

/* `i` is the lane. Written out, since compilers keep a structure in memory if a loop indexes it. */
#define ES_LANES(type, value)                                  \
    type result;                                               \
    { enum { i = 0 }; result.lane[i] = value; }                \
    { enum { i = 1 }; result.lane[i] = value; }                \
    { enum { i = 2 }; result.lane[i] = value; }                \
    { enum { i = 3 }; result.lane[i] = value; }                \
    return result

ES_INLINE portable_f portable_fload(const float *p) { ES_LANES(portable_f, p[i]); }
ES_INLINE void portable_fstore(float *p, portable_f v) { p[0] = v.lane[0], p[1] = v.lane[1], p[2] = v.lane[2], p[3] = v.lane[3]; }
ES_INLINE portable_f portable_fsplat(float x) { ES_LANES(portable_f, x); }
ES_INLINE portable_f portable_fadd(portable_f a, portable_f b) { ES_LANES(portable_f, a.lane[i] + b.lane[i]); }
ES_INLINE portable_f portable_fmul(portable_f a, portable_f b) { ES_LANES(portable_f, a.lane[i] * b.lane[i]); }
ES_INLINE portable_f portable_fdiv(portable_f a, portable_f b) { ES_LANES(portable_f, a.lane[i] / b.lane[i]); }
ES_INLINE portable_f portable_fma(portable_f sum, portable_f a, portable_f b) { ES_LANES(portable_f, sum.lane[i] + a.lane[i] * b.lane[i]); }
/* If either is NaN, these give `b`. */
ES_INLINE portable_f portable_fmin(portable_f a, portable_f b) { ES_LANES(portable_f, a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i]); }
ES_INLINE portable_f portable_fmax(portable_f a, portable_f b) { ES_LANES(portable_f, a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i]); }
/* `mask` is 0 or -1. */
ES_INLINE portable_f portable_fmask(portable_f v, int32_t mask) { ES_LANES(portable_f, mask ? v.lane[i] : 0.0f); }

/* `p` is aligned to 4 bytes here: a core without unaligned loads would otherwise fetch byte by byte. */
ES_INLINE portable_i portable_load(const void *p) { ES_LANES(portable_i, ((const int32_t *)p)[i]); }
ES_INLINE void portable_store(void *p, portable_i v) { es_copy(p, v.lane, sizeof v.lane); }
ES_INLINE portable_i portable_splat(int32_t x) { ES_LANES(portable_i, x); }
ES_INLINE portable_i portable_add(portable_i a, portable_i b) { ES_LANES(portable_i, (int32_t)((uint32_t)a.lane[i] + (uint32_t)b.lane[i])); }
ES_INLINE portable_i portable_sub(portable_i a, portable_i b) { ES_LANES(portable_i, (int32_t)((uint32_t)a.lane[i] - (uint32_t)b.lane[i])); }
ES_INLINE portable_i portable_min(portable_i a, portable_i b) { ES_LANES(portable_i, es_min_i32(a.lane[i], b.lane[i])); }
ES_INLINE portable_i portable_max(portable_i a, portable_i b) { ES_LANES(portable_i, es_max_i32(a.lane[i], b.lane[i])); }
ES_INLINE portable_i portable_shl(portable_i a, int bits) { ES_LANES(portable_i, (int32_t)((uint32_t)a.lane[i] << bits)); }
ES_INLINE portable_i portable_mask(portable_i v, int32_t mask) { ES_LANES(portable_i, v.lane[i] & mask); }

/* A byte into each lane. */
ES_INLINE portable_i portable_widen(const int8_t *p) { ES_LANES(portable_i, p[i]); }
ES_INLINE portable_i portable_widen_shorts(const int16_t *p) { ES_LANES(portable_i, p[i]); }
/* sum + a * b, where a and b fit 16 bits. Int8 Winograd needs more, as in es_avx2.h: widen16, sub16 and dot16
 * on two int16 a lane; plus and plus16, which are a + factor * b and wrap; and an arithmetic shr. */
ES_INLINE portable_i portable_dot32(portable_i sum, portable_i a, portable_i b) {
    ES_LANES(portable_i, (int32_t)((uint32_t)sum.lane[i] + (uint32_t)(a.lane[i] * b.lane[i])));
}

/* The rescalings of es_scalar.h. `positive` is `twice` for exponents below -1, where a result below zero
 * need only be at most zero. Results of `once` beyond 2^29 need only be beyond it too. */
ES_INLINE portable_i portable_rescale_twice(portable_i x, portable_i mantissa, portable_i exponent) {
    ES_LANES(portable_i, es_rescale_twice(x.lane[i], mantissa.lane[i], exponent.lane[i]));
}
ES_INLINE int32_t portable_rescale_lane(int32_t x, int32_t mantissa, int32_t exponent) {
    return ((int32_t)(((int64_t)x * mantissa + (1 << 30)) >> 32) + (1 << (-2 - exponent))) >> (-1 - exponent);
}
ES_INLINE portable_i portable_rescale_positive(portable_i x, portable_i mantissa, portable_i exponent) {
    ES_LANES(portable_i, portable_rescale_lane(x.lane[i], mantissa.lane[i], exponent.lane[i]));
}
ES_INLINE portable_i portable_rescale_once(portable_i x, portable_i mantissa, portable_i exponent, int to_even) {
    ES_LANES(portable_i, to_even ? es_rescale_even(x.lane[i], mantissa.lane[i], exponent.lane[i])
                                 : es_rescale_away(x.lane[i], mantissa.lane[i], exponent.lane[i]));
}
/* For sizes below 2^23. */
ES_INLINE portable_i portable_divide_away(portable_i x, int32_t divisor) { ES_LANES(portable_i, es_divide_away(x.lane[i], divisor)); }

/* Stores clamp(lane + zero_point, low, high) as a byte each. */
ES_INLINE int8_t portable_byte(int32_t x, int zero_point, int low, int high) {
    return (int8_t)(es_min_i32(es_max_i32(x, low - zero_point), high - zero_point) + zero_point);
}
ES_INLINE void portable_narrow(int8_t *p, portable_i v, int zero_point, int low, int high) {
    p[0] = portable_byte(v.lane[0], zero_point, low, high), p[1] = portable_byte(v.lane[1], zero_point, low, high);
    p[2] = portable_byte(v.lane[2], zero_point, low, high), p[3] = portable_byte(v.lane[3], zero_point, low, high);
}
ES_INLINE void portable_narrow_shorts(int16_t *p, portable_i v, int low, int high) {
    v = portable_min(portable_max(v, portable_splat(low)), portable_splat(high));
    p[0] = (int16_t)v.lane[0], p[1] = (int16_t)v.lane[1], p[2] = (int16_t)v.lane[2], p[3] = (int16_t)v.lane[3];
}
ES_INLINE void portable_narrow4(int8_t *p, int8_t *q, int8_t *r, int8_t *s, portable_i a, portable_i b, portable_i c,
                                portable_i d, int zero_point, int low, int high) {
    portable_narrow(p, a, zero_point, low, high);
    portable_narrow(q, b, zero_point, low, high);
    portable_narrow(r, c, zero_point, low, high);
    portable_narrow(s, d, zero_point, low, high);
}

#endif
