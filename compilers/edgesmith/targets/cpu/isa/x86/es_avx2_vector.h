/* What AVX2 adds to es_vector.h. */
#ifndef ES_AVX2_VECTOR_H
#define ES_AVX2_VECTOR_H

#include <immintrin.h>

#include "es_vector.h"

ES_INTEGER_VECTORS(32, 16, 8)
ES_FLOAT_VECTORS(8)

/* An intrinsic of two integer vectors, on any of ours. */
#define ES_AVX2(name, a, b) (es_i32x8) _mm256_##name((__m256i)(a), (__m256i)(b))

#define es_widen_i8x8(p) (es_i32x8) _mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)(p)))
#define es_widen_u8x8(p) (es_i32x8) _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(p)))
#define es_widen_i16x8(p) (es_i32x8) _mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i *)(p)))
#define es_widen_u16x8(p) (es_i32x8) _mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)(p)))
#define es_widen_f16x8(p) (es_f32x8) _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(p)))
#define es_gather_i32x8(p, index) (es_i32x8) _mm256_i32gather_epi32((const int *)(p), (__m256i)(index), 4)
#define es_gather_f32x8(p, index) (es_f32x8) _mm256_i32gather_ps(p, (__m256i)(index), 4)
#define es_sqrt_f32x8(x) (es_f32x8) _mm256_sqrt_ps((__m256)(x))
/* Clang finds these in the general forms, and GCC does not. */
#define es_min_i32x8(a, b) ES_AVX2(min_epi32, a, b)
#define es_max_i32x8(a, b) ES_AVX2(max_epi32, a, b)
#define es_min_i8x32(a, b) (es_i8x32) ES_AVX2(min_epi8, a, b)
#define es_max_i8x32(a, b) (es_i8x32) ES_AVX2(max_epi8, a, b)

/* The choice is one instruction, which keeps a NaN in `a`. A mask of all ones is a NaN too. */
ES_INLINE es_f32x8 es_avx2_max(es_f32x8 a, es_f32x8 b) { return (es_f32x8)((es_i32x8)es_f32x8_blend(b > a, b, a) | (b != b)); }
#define es_max_f32x8 es_avx2_max

/* Clang would otherwise load early, and spill a sum. */
#if defined(__AVX2__)
ES_INLINE es_f32x8 es_avx2_settled(es_f32x8 sum) {
    __asm__ volatile("" : "+x"(sum) : : "memory");
    return sum;
}
#define es_settled_f32x8 es_avx2_settled
#endif

/* The first `size` bytes, a multiple of 4, and zeros. */
ES_INLINE es_i8x32 es_avx2_first_bytes(const void *p, int size) {
    return (es_i8x32)_mm256_maskload_epi32((const int *)p, (__m256i)(es_ramp_i32x8(0, 4) < size));
}

/* One conversion rounds to even. The other truncates, after a sum with the float just below one half. */
ES_INLINE es_i32x8 es_avx2_steps(es_f32x8 x, int ties_away) {
    const __m256 number = (__m256)((es_i32x8)x & (x == x)), most = _mm256_set1_ps(0x1p22f);
    const __m256 held = _mm256_max_ps(_mm256_min_ps(number, most), -most);
    const __m256 half = (__m256)es_with_sign_f32x8(es_splat_f32x8(0x1.fffffep-2f), x);
    return (es_i32x8)(ties_away ? _mm256_cvttps_epi32(held + half) : _mm256_cvtps_epi32(held));
}
#define es_steps_even_f32x8(x) es_avx2_steps(x, 0)
#define es_steps_away_f32x8(x) es_avx2_steps(x, 1)

ES_INLINE es_i8x32 es_pack_i8x32(es_i32x8 a, es_i32x8 b, es_i32x8 c, es_i32x8 d, int16_t offset) {
    const es_i32x8 ab = ES_AVX2(adds_epi16, ES_AVX2(packs_epi32, a, b), es_splat_i16x16(offset));
    const es_i32x8 cd = ES_AVX2(adds_epi16, ES_AVX2(packs_epi32, c, d), es_splat_i16x16(offset));
    const es_i32x8 order = {0, 4, 1, 5, 2, 6, 3, 7};
    return (es_i8x32)ES_AVX2(permutevar8x32_epi32, ES_AVX2(packs_epi16, ab, cd), order);
}
ES_INLINE es_i16x16 es_pack_i16x16(es_i32x8 a, es_i32x8 b) {
    return (es_i16x16)_mm256_permute4x64_epi64((__m256i)ES_AVX2(packs_epi32, a, b), 0xd8);
}

/* A shuffle reads 16 entries, and gives 0 for an index from 128 on. So two give one of 32 entries; bits 4 to 6 then choose. */
ES_INLINE __m256i es_avx2_entries(const uint8_t *table, es_u8x32 index) {
    const __m256i low = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
    const __m256i high = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)(table + 128)));
    return (__m256i)(ES_AVX2(shuffle_epi8, low, index) | ES_AVX2(shuffle_epi8, high, index ^ 128));
}
#define ES_BY_BIT(bit, entries) _mm256_blendv_epi8(entries(table, index), entries(table + (1 << bit), index), (__m256i)((es_u16x16)index << (7 - bit)))
ES_INLINE __m256i es_avx2_entries32(const uint8_t *table, es_u8x32 index) { return ES_BY_BIT(4, es_avx2_entries); }
ES_INLINE __m256i es_avx2_entries64(const uint8_t *table, es_u8x32 index) { return ES_BY_BIT(5, es_avx2_entries32); }
ES_INLINE __m256i es_avx2_entries128(const uint8_t *table, es_u8x32 index) { return ES_BY_BIT(6, es_avx2_entries64); }
ES_INLINE es_u8x32 es_lookup_u8x32(const void *table, es_u8x32 index) { return (es_u8x32)es_avx2_entries128(table, index); }

/* The multiplies take the even lanes, and give 64 bits for each. */
typedef uint64_t es_u64x4 __attribute__((vector_size(32)));
ES_INLINE es_i32x8 es_avx2_odd(es_i32x8 v) { return (es_i32x8)_mm256_shuffle_epi32((__m256i)v, 0xf5); }
/* The even lanes of one vector and the odd lanes of another. */
ES_INLINE es_i32x8 es_avx2_join(es_u64x4 even, es_u64x4 odd) { return (es_i32x8)_mm256_blend_epi32((__m256i)even, (__m256i)odd, 0xaa); }
ES_INLINE es_u64x4 es_avx2_product(es_i32x8 a, es_i32x8 b, uint64_t lift) { return (es_u64x4)ES_AVX2(mul_epi32, a, b) + lift; }

ES_INLINE es_i32x8 es_multiply_high_i32x8(es_i32x8 a, es_i32x8 b) {
    return es_avx2_join(es_avx2_product(a, b, 1 << 30) >> 31, es_avx2_product(es_avx2_odd(a), es_avx2_odd(b), 1 << 30) << 1);
}

ES_INLINE es_i32x8 es_rescale_twice_i32x8(es_i32x8 x, es_i32x8 mantissa, es_i32x8 exponent) {
    const es_i32x8 zero = {0}, right = es_max_i32x8(-exponent, zero);
    const es_i32x8 high = es_multiply_high_i32x8(ES_AVX2(sllv_epi32, x, es_max_i32x8(exponent, zero)), mantissa);
    const es_i32x8 mask = (es_i32x8)((es_u32x8)ES_AVX2(sllv_epi32, zero + 1, right) - 1);
    return ES_AVX2(srav_epi32, high, right) - ((high & mask) > (es_i32x8)((es_u32x8)mask >> 1) - (high >> 31));
}

/* The products' upper halves, and then the rest of the shift, with ties up. */
ES_INLINE es_i32x8 es_avx2_shifted(es_u64x4 even, es_u64x4 odd, es_i32x8 exponent) {
    const es_i32x8 shift = -1 - exponent, half = (es_i32x8)((es_u32x8)ES_AVX2(sllv_epi32, es_splat_i32x8(1), shift) >> 1);
    return ES_AVX2(srav_epi32, es_avx2_join((es_u64x4)es_avx2_odd((es_i32x8)even), odd) + half, shift);
}
ES_INLINE es_i32x8 es_avx2_rescale_high(es_i32x8 x, es_i32x8 mantissa, es_i32x8 exponent, uint64_t lift) {
    return es_avx2_shifted(es_avx2_product(x, mantissa, lift), es_avx2_product(es_avx2_odd(x), es_avx2_odd(mantissa), lift), exponent);
}
#define es_rescale_positive_i32x8(x, mantissa, exponent) es_avx2_rescale_high(x, mantissa, exponent, 1 << 30)
/* The multiplies are unsigned, so that the size of the least int32 is right too. */
ES_INLINE es_i32x8 es_rescale_symmetric_i32x8(es_i32x8 x, es_i32x8 mantissa, es_i32x8 exponent) {
    const es_i32x8 size = (es_i32x8)_mm256_abs_epi32((__m256i)x);
    const es_u64x4 even = (es_u64x4)ES_AVX2(mul_epu32, size, mantissa), odd = (es_u64x4)ES_AVX2(mul_epu32, es_avx2_odd(size), es_avx2_odd(mantissa));
    return ES_AVX2(sign_epi32, es_avx2_shifted(even + (1 << 30), odd + (1 << 30), exponent), x);
}
#define es_rescale_up_i32x8(x, mantissa, exponent) es_avx2_rescale_high(x, mantissa, exponent, 0)

/* size * mantissa / 2^shift in the even lanes, with ties up or to even. */
ES_INLINE es_u64x4 es_avx2_round(es_i32x8 size, es_i32x8 mantissa, es_i32x8 shift, int to_even) {
    const es_u64x4 one = {1, 1, 1, 1}, bits = (es_u64x4)shift & 63;
    es_u64x4 product = (es_u64x4)ES_AVX2(mul_epu32, size, mantissa);
    if (to_even) product -= ~(product >> bits) & one;
    return (product + (one << bits >> 1)) >> bits;
}
ES_INLINE es_i32x8 es_avx2_rescale(es_i32x8 x, es_i32x8 mantissa, es_i32x8 exponent, int to_even) {
    const es_i32x8 most = ES_AVX2(srlv_epi32, es_splat_i32x8(INT32_MIN), es_max_i32x8(exponent, es_splat_i32x8(0)));
    const es_i32x8 size = ES_AVX2(min_epu32, _mm256_abs_epi32((__m256i)x), most), shift = 31 - exponent;
    const es_u64x4 even = es_avx2_round(size, mantissa, shift, to_even);
    const es_u64x4 odd = es_avx2_round(es_avx2_odd(size), es_avx2_odd(mantissa), es_avx2_odd(shift), to_even);
    return ES_AVX2(sign_epi32, es_avx2_join(even, odd << 32), x);
}
#define es_rescale_away_i32x8(x, mantissa, exponent) es_avx2_rescale(x, mantissa, exponent, 0)
#define es_rescale_even_i32x8(x, mantissa, exponent) es_avx2_rescale(x, mantissa, exponent, 1)

#endif
