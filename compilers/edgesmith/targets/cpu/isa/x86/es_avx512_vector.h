/* What AVX-512 adds to es_vector.h. */
#ifndef ES_AVX512_VECTOR_H
#define ES_AVX512_VECTOR_H

#include <immintrin.h>

#include "es_vector.h"

ES_INTEGER_VECTORS(64, 32, 16)
ES_FLOAT_VECTORS(16)

/* An intrinsic of two integer vectors, on any of ours. */
#define ES_AVX512(name, a, b) (es_i32x16) _mm512_##name((__m512i)(a), (__m512i)(b))

#define es_widen_i8x16(p) (es_i32x16) _mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)(p)))
#define es_widen_u8x16(p) (es_i32x16) _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)(p)))
#define es_widen_i16x16(p) (es_i32x16) _mm512_cvtepi16_epi32(_mm256_loadu_si256((const __m256i *)(p)))
#define es_widen_u16x16(p) (es_i32x16) _mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)(p)))
#define es_gather_i32x16(p, index) (es_i32x16) _mm512_i32gather_epi32((__m512i)(index), p, 4)
#define es_widen_f16x16(p) (es_f32x16) _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)(p)))
#define es_gather_f32x16(p, index) (es_f32x16) _mm512_i32gather_ps((__m512i)(index), p, 4)
#define es_sqrt_f32x16(x) (es_f32x16) _mm512_sqrt_ps((__m512)(x))
/* Clang finds these in the general forms, and GCC does not. */
#define es_min_i32x16(a, b) ES_AVX512(min_epi32, a, b)
#define es_max_i32x16(a, b) ES_AVX512(max_epi32, a, b)
#define es_min_i8x64(a, b) (es_i8x64) ES_AVX512(min_epi8, a, b)
#define es_max_i8x64(a, b) (es_i8x64) ES_AVX512(max_epi8, a, b)

/* The instruction gives its second operand if either is NaN, and the mask keeps a NaN in `b`.
 * A running maximum is `a`, so it does not wait for that comparison. */
ES_INLINE es_f32x16 es_avx512_max(es_f32x16 a, es_f32x16 b) {
    return (es_f32x16)_mm512_mask_max_ps((__m512)b, _mm512_cmp_ps_mask((__m512)b, (__m512)b, _CMP_ORD_Q), (__m512)b, (__m512)a);
}
#define es_max_f32x16 es_avx512_max

/* Hides from the compiler how a vector was made. */
#if defined(__AVX512F__)
#define ES_OPAQUE(v) __asm__("" : "+v"(v))
#define ES_ORDERED(v) __asm__ volatile("" : "+v"(v) : : "memory")
#else
#define ES_OPAQUE(v) (void)0
#define ES_ORDERED(v) (void)0
#endif

/* The sums, once the stores before have been made. Clang would otherwise start on a whole tile at once, and spill it. */
ES_INLINE es_i32x16 es_in_order_i32x16(es_i32x16 sums) { ES_ORDERED(sums); return sums; }
ES_INLINE es_f32x16 es_in_order_f32x16(es_f32x16 sums) { ES_ORDERED(sums); return sums; }

/* The first `size` bytes, and zeros. */
ES_INLINE es_i8x64 es_avx512_first_bytes(const void *p, int size) { return (es_i8x64)_mm512_maskz_loadu_epi8((1ull << size) - 1, p); }

/* The multiple of `step`, a power of two, that is nearest to x * factor. The low bits of `index` count those steps. */
ES_INLINE __m512 es_avx512_nearest(es_f32x16 x, float factor, float step, __m512i *index) {
    const __m512 lift = _mm512_set1_ps(0x1.8p23f * step), sum = _mm512_fmadd_ps((__m512)x, _mm512_set1_ps(factor), lift);
    *index = (__m512i)sum;
    return _mm512_sub_round_ps(sum, lift, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); /* no compiler may drop this one */
}

/* Permutes read tables on other ports than the multiplies, which a convolution needs. e^-x = 2^n * e^r, with n in 32nds. */
ES_INLINE es_f32x16 es_avx512_silu(es_f32x16 x) {
    static const float powers[32] = {
        1.0f, 1.0218972f, 1.0442737f, 1.0671405f, 1.0905077f, 1.1143868f, 1.1387886f, 1.1637249f, 1.1892071f,
        1.2152474f, 1.2418578f, 1.269051f, 1.2968396f, 1.3252367f, 1.3542556f, 1.38391f, 1.4142135f, 1.4451808f,
        1.4768262f, 1.5091645f, 1.5422108f, 1.5759809f, 1.6104903f, 1.6457555f, 1.6817929f, 1.7186193f, 1.7562522f,
        1.7947091f, 1.8340081f, 1.8741677f, 1.9152066f, 1.9571441f};
    const es_f32x16 held = es_at_most_f32x16(es_at_least_f32x16(x, -89.0f), 20.0f);
    __m512i index;
    const __m512 n = es_avx512_nearest(held, -1.44269504f, 1.0f / 32, &index);
    const __m512 power = _mm512_scalef_ps(_mm512_permutex2var_ps(_mm512_loadu_ps(powers), index, _mm512_loadu_ps(powers + 16)), n);
    const es_f32x16 r = (es_f32x16)n * -0.693147181f - held;
    return x / ((es_f32x16)power * (1.0f + r * (1.00001196f + r * 0.50000356f)) + 1.0f);
}
#define es_silu_f32x16 es_avx512_silu

/* A polynomial around each quarter: [power][quarter]. The last reaches 1. */
ES_INLINE es_f32x16 es_avx512_erf(es_f32x16 x) {
    static const float terms[6][16] = {
        {0.0f, 0.2763264f, 0.5204999f, 0.71115565f, 0.8427008f, 0.92290014f, 0.96610516f, 0.9866717f, 0.9953223f,
         0.9985373f, 0.999593f, 0.9998994f, 0.9999779f, 0.9999957f, 0.9999993f, 0.9999999f},
        {1.1283792f, 1.0600142f, 0.8787827f, 0.6429311f, 0.4151075f, 0.23652112f, 0.11893029f, 0.052774996f,
         0.020666985f, 0.007142319f, 0.0021782843f, 5.862775e-04f, 1.3925321e-04f, 2.9189097e-05f, 5.3994518e-06f,
         9.61439e-07f},
        {2.1081759e-07f, -0.26499876f, -0.43938783f, -0.48220035f, -0.41510454f, -0.29565674f, -0.17840174f,
         -0.092361026f, -0.041339662f, -0.016074661f, -0.0054381303f, -0.0016144561f, -4.118477e-04f, -9.7708966e-05f,
         -2.60033e-05f, 6.523443e-07f},
        {-0.37613904f, -0.30919698f, -0.14648926f, 0.02677069f, 0.13836981f, 0.1675346f, 0.13875248f, 0.09015827f,
         0.048223455f, 0.021724625f, 0.008350006f, 0.0027602476f, 7.890185e-04f, 1.9577297e-04f, 4.2282874e-05f,
         7.966102e-06f},
        {2.5172989e-04f, 0.12607604f, 0.18208301f, 0.15035112f, 0.069107756f, -0.0055378554f, -0.04395938f,
         -0.04771037f, -0.034146298f, -0.01890377f, -0.009055635f, -0.0031732835f, -0.0013586343f, -1.4556288e-04f,
         2.9407186e-04f, -2.1639738e-04f},
        {0.11111177f, 0.08112463f, 0.008713238f, -0.052015968f, -0.06896884f, -0.047060136f, -0.014967615f,
         0.0064747464f, 0.013008604f, 0.010642908f, 0.0061304616f, 0.0027736174f, 0.0010271639f, 3.1847527e-04f,
         8.3722334e-05f, 1.8819586e-05f},
    };
    const es_f32x16 size = es_at_most_f32x16(es_abs_f32x16(x), 3.87f);
    __m512i quarter;
    const es_f32x16 t = size - (es_f32x16)es_avx512_nearest(size, 1, 0.25f, &quarter);
#define ES_TERM(power) (es_f32x16) _mm512_permutexvar_ps(quarter, _mm512_loadu_ps(terms[power]))
    const es_f32x16 tail = ES_TERM(3) + t * (ES_TERM(4) + t * ES_TERM(5));
    return es_with_sign_f32x16(ES_TERM(0) + t * (ES_TERM(1) + t * (ES_TERM(2) + t * tail)), x);
}
#define es_erf_f32x16 es_avx512_erf

/* One conversion rounds to even. The other truncates, after a sum with the float just below one half. */
ES_INLINE es_i32x16 es_avx512_steps(es_f32x16 x, int ties_away) {
    const __m512 number = (__m512)((es_i32x16)x & (x == x)), most = _mm512_set1_ps(0x1p22f);
    const __m512 held = _mm512_max_ps(_mm512_min_ps(number, most), -most);
    const __m512 half = (__m512)es_with_sign_f32x16(es_splat_f32x16(0x1.fffffep-2f), x);
    return (es_i32x16)(ties_away ? _mm512_cvttps_epi32(held + half) : _mm512_cvtps_epi32(held));
}
#define es_steps_even_f32x16(x) es_avx512_steps(x, 0)
#define es_steps_away_f32x16(x) es_avx512_steps(x, 1)

ES_INLINE es_i8x64 es_pack_i8x64(es_i32x16 a, es_i32x16 b, es_i32x16 c, es_i32x16 d, int16_t offset) {
    const es_i32x16 ab = ES_AVX512(adds_epi16, ES_AVX512(packs_epi32, a, b), es_splat_i16x32(offset));
    const es_i32x16 cd = ES_AVX512(adds_epi16, ES_AVX512(packs_epi32, c, d), es_splat_i16x32(offset));
    const es_i32x16 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    es_i8x64 bytes = (es_i8x64)ES_AVX512(permutexvar_epi32, order, ES_AVX512(packs_epi16, ab, cd));
    ES_OPAQUE(bytes); /* Clang 22 never finishes if it sees both this shuffle and partial stores of its maximum. */
    return bytes;
}
typedef uint64_t es_u64x8 __attribute__((vector_size(64)));
ES_INLINE es_i16x32 es_pack_i16x32(es_i32x16 a, es_i32x16 b) {
    const es_u64x8 order = {0, 2, 4, 6, 1, 3, 5, 7};
    return (es_i16x32)ES_AVX512(permutexvar_epi64, order, ES_AVX512(packs_epi32, a, b));
}

#if defined(__AVX512VBMI__)
ES_INLINE es_u8x64 es_lookup_u8x64(const void *table, es_u8x64 index) {
    const __m512i *const entries = table, bytes = (__m512i)index;
    const __m512i low = _mm512_permutex2var_epi8(_mm512_loadu_si512(entries), bytes, _mm512_loadu_si512(entries + 1));
    const __m512i high = _mm512_permutex2var_epi8(_mm512_loadu_si512(entries + 2), bytes, _mm512_loadu_si512(entries + 3));
    return es_u8x64_blend((es_i8x64)index < 0, (es_u8x64)high, (es_u8x64)low);
}
#else
/* For the index in the low byte of each 16-bit lane: its entry in the low byte, by permuting pairs of entries. */
ES_INLINE es_u16x32 es_avx512_entries(const uint8_t *table, es_u16x32 index) {
    const __m512i pair = (__m512i)(index >> 1);
    const __m512i low = _mm512_permutex2var_epi16(_mm512_loadu_si512(table), pair, _mm512_loadu_si512(table + 64));
    const __m512i high = _mm512_permutex2var_epi16(_mm512_loadu_si512(table + 128), pair, _mm512_loadu_si512(table + 192));
    return es_u16x32_blend((es_i16x32)(index << 8) < 0, (es_u16x32)high, (es_u16x32)low) >> ((index & 1) << 3);
}
ES_INLINE es_u8x64 es_lookup_u8x64(const void *table, es_u8x64 index) {
    const es_u16x32 both = (es_u16x32)index;
    return (es_u8x64)((es_avx512_entries(table, both) & 255) | es_avx512_entries(table, both >> 8) << 8);
}
#endif

/* The multiplies take the even lanes, and give 64 bits for each. */
ES_INLINE es_i32x16 es_avx512_odd(es_i32x16 v) { return (es_i32x16)((es_u64x8)v >> 32); }
/* The even lanes of one vector and the odd lanes of another. */
ES_INLINE es_i32x16 es_avx512_join(es_u64x8 even, es_u64x8 odd) { return (es_i32x16)_mm512_mask_blend_epi32(0xaaaa, (__m512i)even, (__m512i)odd); }
ES_INLINE es_u64x8 es_avx512_product(es_i32x16 a, es_i32x16 b, uint64_t lift) { return (es_u64x8)ES_AVX512(mul_epi32, a, b) + lift; }
ES_INLINE es_i32x16 es_avx512_with_sign(es_i32x16 size, es_i32x16 of) {
    const __m512i zero = _mm512_setzero_si512();
    return (es_i32x16)_mm512_mask_sub_epi32((__m512i)size, _mm512_cmpgt_epi32_mask(zero, (__m512i)of), zero, (__m512i)size);
}
/* 2^(shift - 1), or 0 for no shift. */
ES_INLINE es_u32x16 es_avx512_half(es_i32x16 shift) { return (es_u32x16)ES_AVX512(sllv_epi32, es_splat_i32x16(1), shift) >> 1; }

ES_INLINE es_i32x16 es_multiply_high_i32x16(es_i32x16 a, es_i32x16 b) {
    return es_avx512_join(es_avx512_product(a, b, 1 << 30) >> 31, es_avx512_product(es_avx512_odd(a), es_avx512_odd(b), 1 << 30) << 1);
}

ES_INLINE es_i32x16 es_rescale_twice_i32x16(es_i32x16 x, es_i32x16 mantissa, es_i32x16 exponent) {
    const es_i32x16 zero = {0}, right = es_max_i32x16(-exponent, zero);
    const es_i32x16 high = es_multiply_high_i32x16(ES_AVX512(sllv_epi32, x, es_max_i32x16(exponent, zero)), mantissa);
    const es_u32x16 size = (es_u32x16)_mm512_abs_epi32((__m512i)high);
    return es_avx512_with_sign(ES_AVX512(srlv_epi32, size + es_avx512_half(right), right), high);
}

/* (x * mantissa + lift) / 2^32, and then the rest of the shift, with ties up. */
ES_INLINE es_i32x16 es_avx512_rescale_high(es_i32x16 x, es_i32x16 mantissa, es_i32x16 exponent, uint64_t lift) {
    const es_i32x16 shift = -1 - exponent;
    const es_u64x8 odd = es_avx512_product(es_avx512_odd(x), es_avx512_odd(mantissa), lift);
    return ES_AVX512(srav_epi32, (es_u32x16)es_avx512_join(es_avx512_product(x, mantissa, lift) >> 32, odd) + es_avx512_half(shift), shift);
}
#define es_rescale_positive_i32x16(x, mantissa, exponent) es_avx512_rescale_high(x, mantissa, exponent, 1 << 30)
#define es_rescale_up_i32x16(x, mantissa, exponent) es_avx512_rescale_high(x, mantissa, exponent, 0)

/* x * (high + low) + offset as an integer. All steps round the same way, down or towards zero, which makes it exact. */
#define ES_RESCALE_FLOATS(name, mode, offset)                                                                  \
    ES_INLINE es_i32x16 es_rescale_floats_##name##_i32x16(es_i32x16 sums, es_i32x16 high, es_i32x16 low) {     \
        enum { MODE = mode | _MM_FROUND_NO_EXC };                                                              \
        const es_f32x16 x = ES_VECTOR_TO(es_f32x16, sums);                                                     \
        const __m512 rest = _mm512_fmadd_round_ps((__m512)x, (__m512)low, (__m512)(offset), MODE);             \
        return (es_i32x16)_mm512_cvt_roundps_epi32(_mm512_fmadd_round_ps((__m512)x, (__m512)high, rest, MODE), MODE); \
    }
/* The first of two roundings moves the second's thresholds towards zero, by the factor's leading bit. */
ES_INLINE es_f32x16 es_avx512_offset(es_i32x16 high) { return 0.5f + (es_f32x16)(high & 0x7f800000); }
ES_RESCALE_FLOATS(up, _MM_FROUND_TO_NEG_INF, es_splat_f32x16(0.5f))
ES_RESCALE_FLOATS(positive, _MM_FROUND_TO_NEG_INF, es_avx512_offset(high))
ES_RESCALE_FLOATS(symmetric, _MM_FROUND_TO_ZERO, es_with_sign_f32x16(es_avx512_offset(high), x))

/* size * mantissa / 2^shift in the even lanes, with ties up or to even. */
ES_INLINE es_u64x8 es_avx512_round(es_i32x16 size, es_i32x16 mantissa, es_i32x16 shift, int to_even) {
    const es_u64x8 one = {1, 1, 1, 1, 1, 1, 1, 1}, bits = (es_u64x8)shift & 63;
    es_u64x8 product = (es_u64x8)ES_AVX512(mul_epu32, size, mantissa);
    if (to_even) product -= ~(product >> bits) & one;
    return (product + (one << bits >> 1)) >> bits;
}
ES_INLINE es_i32x16 es_avx512_rescale(es_i32x16 x, es_i32x16 mantissa, es_i32x16 exponent, int to_even) {
    const es_i32x16 most = ES_AVX512(srlv_epi32, es_splat_i32x16(INT32_MIN), es_max_i32x16(exponent, es_splat_i32x16(0)));
    const es_i32x16 size = ES_AVX512(min_epu32, _mm512_abs_epi32((__m512i)x), most), shift = 31 - exponent;
    const es_u64x8 even = es_avx512_round(size, mantissa, shift, to_even);
    const es_u64x8 odd = es_avx512_round(es_avx512_odd(size), es_avx512_odd(mantissa), es_avx512_odd(shift), to_even);
    return es_avx512_with_sign(es_avx512_join(even, odd << 32), x);
}
#define es_rescale_away_i32x16(x, mantissa, exponent) es_avx512_rescale(x, mantissa, exponent, 0)
#define es_rescale_even_i32x16(x, mantissa, exponent) es_avx512_rescale(x, mantissa, exponent, 1)

#endif
