/* The tuned kernels' routines for AVX-512: 16 lanes of 32 bits. es_portable.h says what each routine means. */
#ifndef ES_AVX512_H
#define ES_AVX512_H

#include <immintrin.h>

#include "es_scalar.h"

typedef __m512 avx512_f;
typedef __m512i avx512_i;

ES_INLINE avx512_f avx512_fload(const float *p) { return _mm512_loadu_ps(p); }
ES_INLINE void avx512_fstore(float *p, avx512_f v) { _mm512_storeu_ps(p, v); }
ES_INLINE avx512_f avx512_fsplat(float x) { return _mm512_set1_ps(x); }
ES_INLINE avx512_f avx512_fadd(avx512_f a, avx512_f b) { return _mm512_add_ps(a, b); }
ES_INLINE avx512_f avx512_fmul(avx512_f a, avx512_f b) { return _mm512_mul_ps(a, b); }
ES_INLINE avx512_f avx512_fdiv(avx512_f a, avx512_f b) { return _mm512_div_ps(a, b); }
ES_INLINE avx512_f avx512_fma(avx512_f sum, avx512_f a, avx512_f b) { return _mm512_fmadd_ps(a, b, sum); }
ES_INLINE avx512_f avx512_fmin(avx512_f a, avx512_f b) { return _mm512_min_ps(a, b); }
ES_INLINE avx512_f avx512_fmax(avx512_f a, avx512_f b) { return _mm512_max_ps(a, b); }

ES_INLINE avx512_i avx512_load(const void *p) { return _mm512_loadu_si512(p); }
ES_INLINE void avx512_store(void *p, avx512_i v) { _mm512_storeu_si512(p, v); }
ES_INLINE avx512_i avx512_splat(int32_t x) { return _mm512_set1_epi32(x); }
ES_INLINE avx512_i avx512_add(avx512_i a, avx512_i b) { return _mm512_add_epi32(a, b); }
ES_INLINE avx512_i avx512_sub(avx512_i a, avx512_i b) { return _mm512_sub_epi32(a, b); }
ES_INLINE avx512_i avx512_min(avx512_i a, avx512_i b) { return _mm512_min_epi32(a, b); }
ES_INLINE avx512_i avx512_max(avx512_i a, avx512_i b) { return _mm512_max_epi32(a, b); }
ES_INLINE avx512_i avx512_shl(avx512_i a, int bits) { return _mm512_sllv_epi32(a, avx512_splat(bits)); }
ES_INLINE avx512_i avx512_shr(avx512_i a, int bits) { return _mm512_srav_epi32(a, avx512_splat(bits)); }
ES_INLINE avx512_i avx512_plus(avx512_i a, int32_t factor, avx512_i b) { return avx512_add(a, _mm512_mullo_epi32(b, avx512_splat(factor))); }
ES_INLINE avx512_i avx512_mask(avx512_i v, int32_t mask) { return _mm512_and_si512(v, avx512_splat(mask)); }
ES_INLINE avx512_f avx512_fmask(avx512_f v, int32_t mask) { return _mm512_castsi512_ps(avx512_mask(_mm512_castps_si512(v), mask)); }

ES_INLINE avx512_i avx512_widen(const int8_t *p) { return _mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)p)); }
ES_INLINE avx512_i avx512_widen16(const int8_t *p) { return _mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i *)p)); }
ES_INLINE avx512_i avx512_interleave16(const int8_t *p, const int8_t *q) {
    return _mm512_mask_blend_epi16(0xaaaaaaaau, avx512_widen(p), avx512_shl(avx512_widen(q), 16));
}
ES_INLINE avx512_i avx512_sub16(avx512_i a, avx512_i b) { return _mm512_sub_epi16(a, b); }
ES_INLINE avx512_i avx512_plus16(avx512_i a, short factor, avx512_i b) { return _mm512_add_epi16(a, _mm512_mullo_epi16(b, _mm512_set1_epi16(factor))); }
ES_INLINE avx512_i avx512_widen_shorts(const int16_t *p) { return _mm512_cvtepi16_epi32(_mm256_loadu_si256((const __m256i *)p)); }
ES_INLINE avx512_i avx512_interleave_shorts(const int16_t *p, const int16_t *q) {
    return _mm512_mask_blend_epi16(0xaaaaaaaau, avx512_widen_shorts(p), avx512_shl(avx512_widen_shorts(q), 16));
}
ES_INLINE avx512_i avx512_unsign(const int8_t *p) { return _mm512_xor_si512(avx512_load(p), _mm512_set1_epi8(-128)); }
ES_INLINE avx512_i avx512_splat_word(const void *p) {
    int32_t word;
    es_copy(&word, p, sizeof word);
    return avx512_splat(word);
}

#if defined(__AVX512VNNI__)
ES_INLINE avx512_i avx512_dot16(avx512_i sum, avx512_i a, avx512_i b) { return _mm512_dpwssd_epi32(sum, a, b); }
ES_INLINE avx512_i avx512_dot8(avx512_i sum, avx512_i a, avx512_i b) { return _mm512_dpbusd_epi32(sum, a, b); }
#else
ES_INLINE avx512_i avx512_dot16(avx512_i sum, avx512_i a, avx512_i b) { return avx512_add(sum, _mm512_madd_epi16(a, b)); }
#endif

ES_INLINE avx512_i avx512_odd(avx512_i v) { return _mm512_srli_epi64(v, 32); }
/* The even lanes of one vector and the odd lanes of another. */
ES_INLINE avx512_i avx512_weave(avx512_i even, avx512_i odd) { return _mm512_mask_blend_epi32(0xaaaa, even, odd); }
ES_INLINE avx512_i avx512_product(avx512_i a, avx512_i b) { return _mm512_add_epi64(_mm512_mul_epi32(a, b), _mm512_set1_epi64(1 << 30)); }
ES_INLINE avx512_i avx512_with_sign(avx512_i size, avx512_i of) {
    const avx512_i zero = avx512_splat(0);
    return _mm512_mask_sub_epi32(size, _mm512_cmpgt_epi32_mask(zero, of), zero, size);
}

ES_INLINE avx512_i avx512_rescale_twice(avx512_i x, avx512_i mantissa, avx512_i exponent) {
    const avx512_i zero = avx512_splat(0), one = avx512_splat(1), right = avx512_max(avx512_sub(zero, exponent), zero);
    x = _mm512_sllv_epi32(x, avx512_max(exponent, zero));
    const avx512_i even = _mm512_srli_epi64(avx512_product(x, mantissa), 31);
    const avx512_i high = avx512_weave(even, _mm512_slli_epi64(avx512_product(avx512_odd(x), avx512_odd(mantissa)), 1));
    const avx512_i half = _mm512_srli_epi32(_mm512_sllv_epi32(one, right), 1);
    return avx512_with_sign(_mm512_srlv_epi32(avx512_add(_mm512_abs_epi32(high), half), right), high);
}

ES_INLINE avx512_i avx512_rescale_positive(avx512_i x, avx512_i mantissa, avx512_i exponent) {
    const avx512_i shift = avx512_sub(avx512_splat(-1), exponent);
    const avx512_i half = _mm512_srli_epi32(_mm512_sllv_epi32(avx512_splat(1), shift), 1);
    const avx512_i even = avx512_odd(avx512_product(x, mantissa));
    return _mm512_srav_epi32(avx512_add(avx512_weave(even, avx512_product(avx512_odd(x), avx512_odd(mantissa))), half), shift);
}

/* size * mantissa / 2^shift in the even lanes, with ties up or to even. */
ES_INLINE avx512_i avx512_round_once(avx512_i size, avx512_i mantissa, avx512_i shift, int to_even) {
    const avx512_i one = _mm512_set1_epi64(1), bits = _mm512_and_si512(shift, _mm512_set1_epi64(63));
    avx512_i product = _mm512_mul_epu32(size, mantissa);
    if (to_even) product = _mm512_sub_epi64(product, _mm512_andnot_si512(_mm512_srlv_epi64(product, bits), one));
    return _mm512_srlv_epi64(_mm512_add_epi64(product, _mm512_srli_epi64(_mm512_sllv_epi64(one, bits), 1)), bits);
}
ES_INLINE avx512_i avx512_rescale_once(avx512_i x, avx512_i mantissa, avx512_i exponent, int to_even) {
    const avx512_i most = _mm512_srlv_epi32(avx512_splat(INT32_MIN), avx512_max(exponent, avx512_splat(0)));
    const avx512_i size = _mm512_min_epu32(_mm512_abs_epi32(x), most), shift = avx512_sub(avx512_splat(31), exponent);
    const avx512_i even = avx512_round_once(size, mantissa, shift, to_even);
    const avx512_i odd = avx512_round_once(avx512_odd(size), avx512_odd(mantissa), avx512_odd(shift), to_even);
    return avx512_with_sign(avx512_weave(even, _mm512_slli_epi64(odd, 32)), x);
}

ES_INLINE avx512_i avx512_divide_away(avx512_i x, int32_t divisor) {
    const avx512_f size = _mm512_cvtepi32_ps(avx512_add(_mm512_abs_epi32(x), avx512_splat(divisor / 2)));
    return avx512_with_sign(_mm512_cvttps_epi32(avx512_fdiv(size, avx512_fsplat((float)divisor))), x);
}

/* The four vectors as 64 bytes, in order. */
ES_INLINE avx512_i avx512_bytes(avx512_i a, avx512_i b, avx512_i c, avx512_i d, int zero_point, int low, int high) {
    const avx512_i offset = _mm512_set1_epi16((short)zero_point);
    const avx512_i order = _mm512_set_epi32(15, 11, 7, 3, 14, 10, 6, 2, 13, 9, 5, 1, 12, 8, 4, 0);
    const avx512_i ab = _mm512_adds_epi16(_mm512_packs_epi32(a, b), offset);
    const avx512_i cd = _mm512_adds_epi16(_mm512_packs_epi32(c, d), offset);
    avx512_i bytes = _mm512_permutexvar_epi32(order, _mm512_packs_epi16(ab, cd));
    if (low > -128) bytes = _mm512_max_epi8(bytes, _mm512_set1_epi8((char)low));
    return high < 127 ? _mm512_min_epi8(bytes, _mm512_set1_epi8((char)high)) : bytes;
}
ES_INLINE void avx512_narrow(int8_t *p, avx512_i v, int zero_point, int low, int high) {
    _mm_storeu_si128((__m128i *)p, _mm512_castsi512_si128(avx512_bytes(v, v, v, v, zero_point, low, high)));
}
ES_INLINE void avx512_narrow_shorts(int16_t *p, avx512_i v, int low, int high) {
    _mm256_storeu_si256((__m256i *)p, _mm512_cvtsepi32_epi16(avx512_min(avx512_max(v, avx512_splat(low)), avx512_splat(high))));
}
ES_INLINE void avx512_narrow4(int8_t *p, int8_t *q, int8_t *r, int8_t *s, avx512_i a, avx512_i b, avx512_i c, avx512_i d,
                              int zero_point, int low, int high) {
    const avx512_i bytes = avx512_bytes(a, b, c, d, zero_point, low, high);
    _mm_storeu_si128((__m128i *)p, _mm512_castsi512_si128(bytes));
    _mm_storeu_si128((__m128i *)q, _mm512_extracti32x4_epi32(bytes, 1));
    _mm_storeu_si128((__m128i *)r, _mm512_extracti32x4_epi32(bytes, 2));
    _mm_storeu_si128((__m128i *)s, _mm512_extracti32x4_epi32(bytes, 3));
}

#endif
