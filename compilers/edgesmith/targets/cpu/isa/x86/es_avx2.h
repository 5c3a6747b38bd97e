/* The tuned kernels' routines for AVX2: 8 lanes of 32 bits. es_portable.h says what each routine means. */
#ifndef ES_AVX2_H
#define ES_AVX2_H

#include <immintrin.h>

#include "es_scalar.h"

typedef __m256 avx2_f;
typedef __m256i avx2_i;

ES_INLINE avx2_f avx2_fload(const float *p) { return _mm256_loadu_ps(p); }
ES_INLINE void avx2_fstore(float *p, avx2_f v) { _mm256_storeu_ps(p, v); }
ES_INLINE avx2_f avx2_fsplat(float x) { return _mm256_set1_ps(x); }
ES_INLINE avx2_f avx2_fadd(avx2_f a, avx2_f b) { return _mm256_add_ps(a, b); }
ES_INLINE avx2_f avx2_fmul(avx2_f a, avx2_f b) { return _mm256_mul_ps(a, b); }
ES_INLINE avx2_f avx2_fdiv(avx2_f a, avx2_f b) { return _mm256_div_ps(a, b); }
ES_INLINE avx2_f avx2_fma(avx2_f sum, avx2_f a, avx2_f b) { return _mm256_fmadd_ps(a, b, sum); }
ES_INLINE avx2_f avx2_fmin(avx2_f a, avx2_f b) { return _mm256_min_ps(a, b); }
ES_INLINE avx2_f avx2_fmax(avx2_f a, avx2_f b) { return _mm256_max_ps(a, b); }
ES_INLINE avx2_f avx2_fmask(avx2_f v, int32_t mask) { return _mm256_and_ps(v, _mm256_castsi256_ps(_mm256_set1_epi32(mask))); }

ES_INLINE avx2_i avx2_load(const void *p) { return _mm256_loadu_si256((const __m256i *)p); }
ES_INLINE void avx2_store(void *p, avx2_i v) { _mm256_storeu_si256((__m256i *)p, v); }
ES_INLINE avx2_i avx2_splat(int32_t x) { return _mm256_set1_epi32(x); }
ES_INLINE avx2_i avx2_add(avx2_i a, avx2_i b) { return _mm256_add_epi32(a, b); }
ES_INLINE avx2_i avx2_sub(avx2_i a, avx2_i b) { return _mm256_sub_epi32(a, b); }
ES_INLINE avx2_i avx2_min(avx2_i a, avx2_i b) { return _mm256_min_epi32(a, b); }
ES_INLINE avx2_i avx2_max(avx2_i a, avx2_i b) { return _mm256_max_epi32(a, b); }
ES_INLINE avx2_i avx2_shl(avx2_i a, int bits) { return _mm256_sllv_epi32(a, avx2_splat(bits)); }
ES_INLINE avx2_i avx2_shr(avx2_i a, int bits) { return _mm256_srav_epi32(a, avx2_splat(bits)); }
ES_INLINE avx2_i avx2_plus(avx2_i a, int32_t factor, avx2_i b) { return avx2_add(a, _mm256_mullo_epi32(b, avx2_splat(factor))); }
ES_INLINE avx2_i avx2_mask(avx2_i v, int32_t mask) { return _mm256_and_si256(v, avx2_splat(mask)); }

ES_INLINE avx2_i avx2_widen(const int8_t *p) { return _mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)p)); }
ES_INLINE avx2_i avx2_widen16(const int8_t *p) { return _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)p)); }
ES_INLINE avx2_i avx2_interleave16(const int8_t *p, const int8_t *q) {
    const __m128i a = _mm_loadl_epi64((const __m128i *)p), b = _mm_loadl_epi64((const __m128i *)q);
    return _mm256_cvtepi8_epi16(_mm_unpacklo_epi8(a, b));
}
ES_INLINE avx2_i avx2_sub16(avx2_i a, avx2_i b) { return _mm256_sub_epi16(a, b); }
ES_INLINE avx2_i avx2_plus16(avx2_i a, short factor, avx2_i b) { return _mm256_add_epi16(a, _mm256_mullo_epi16(b, _mm256_set1_epi16(factor))); }
ES_INLINE avx2_i avx2_widen_shorts(const int16_t *p) { return _mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i *)p)); }
ES_INLINE avx2_i avx2_interleave_shorts(const int16_t *p, const int16_t *q) {
    return _mm256_blend_epi16(avx2_widen_shorts(p), avx2_shl(avx2_widen_shorts(q), 16), 0xaa);
}
ES_INLINE avx2_i avx2_unsign(const int8_t *p) { return _mm256_xor_si256(avx2_load(p), _mm256_set1_epi8(-128)); }
ES_INLINE avx2_i avx2_splat_word(const void *p) {
    int32_t word;
    es_copy(&word, p, sizeof word);
    return avx2_splat(word);
}

#if defined(__AVXVNNI__)
ES_INLINE avx2_i avx2_dot16(avx2_i sum, avx2_i a, avx2_i b) { return _mm256_dpwssd_avx_epi32(sum, a, b); }
ES_INLINE avx2_i avx2_dot8(avx2_i sum, avx2_i a, avx2_i b) { return _mm256_dpbusd_avx_epi32(sum, a, b); }
#elif defined(__AVX512VNNI__) && defined(__AVX512VL__)
ES_INLINE avx2_i avx2_dot16(avx2_i sum, avx2_i a, avx2_i b) { return _mm256_dpwssd_epi32(sum, a, b); }
ES_INLINE avx2_i avx2_dot8(avx2_i sum, avx2_i a, avx2_i b) { return _mm256_dpbusd_epi32(sum, a, b); }
#else
ES_INLINE avx2_i avx2_dot16(avx2_i sum, avx2_i a, avx2_i b) { return avx2_add(sum, _mm256_madd_epi16(a, b)); }
#endif

ES_INLINE avx2_i avx2_odd(avx2_i v) { return _mm256_shuffle_epi32(v, 0xf5); }
/* The high halves of the 64-bit lanes of `even` and `odd`, in turn. */
ES_INLINE avx2_i avx2_highs(avx2_i even, avx2_i odd) { return _mm256_blend_epi32(avx2_odd(even), odd, 0xaa); }
ES_INLINE avx2_i avx2_product(avx2_i a, avx2_i b) { return _mm256_add_epi64(_mm256_mul_epi32(a, b), _mm256_set1_epi64x(1 << 30)); }

ES_INLINE avx2_i avx2_rescale_twice(avx2_i x, avx2_i mantissa, avx2_i exponent) {
    const avx2_i zero = avx2_splat(0), one = avx2_splat(1), right = avx2_max(avx2_sub(zero, exponent), zero);
    x = _mm256_sllv_epi32(x, avx2_max(exponent, zero));
    const avx2_i even = _mm256_srli_epi64(avx2_product(x, mantissa), 31);
    const avx2_i odd = _mm256_slli_epi64(avx2_product(avx2_odd(x), avx2_odd(mantissa)), 1);
    const avx2_i high = _mm256_blend_epi32(even, odd, 0xaa), mask = avx2_sub(_mm256_sllv_epi32(one, right), one);
    const avx2_i threshold = avx2_sub(_mm256_srli_epi32(mask, 1), _mm256_srai_epi32(high, 31));
    return avx2_sub(_mm256_srav_epi32(high, right), _mm256_cmpgt_epi32(_mm256_and_si256(high, mask), threshold));
}

ES_INLINE avx2_i avx2_rescale_positive(avx2_i x, avx2_i mantissa, avx2_i exponent) {
    const avx2_i shift = avx2_sub(avx2_splat(-1), exponent);
    const avx2_i half = _mm256_srli_epi32(_mm256_sllv_epi32(avx2_splat(1), shift), 1);
    const avx2_i high = avx2_highs(avx2_product(x, mantissa), avx2_product(avx2_odd(x), avx2_odd(mantissa)));
    return _mm256_srav_epi32(avx2_add(high, half), shift);
}

/* size * mantissa / 2^shift in the even lanes, with ties up or to even. */
ES_INLINE avx2_i avx2_round_once(avx2_i size, avx2_i mantissa, avx2_i shift, int to_even) {
    const avx2_i one = _mm256_set1_epi64x(1), bits = _mm256_and_si256(shift, _mm256_set1_epi64x(63));
    avx2_i product = _mm256_mul_epu32(size, mantissa);
    if (to_even) product = _mm256_sub_epi64(product, _mm256_andnot_si256(_mm256_srlv_epi64(product, bits), one));
    return _mm256_srlv_epi64(_mm256_add_epi64(product, _mm256_srli_epi64(_mm256_sllv_epi64(one, bits), 1)), bits);
}
ES_INLINE avx2_i avx2_rescale_once(avx2_i x, avx2_i mantissa, avx2_i exponent, int to_even) {
    const avx2_i most = _mm256_srlv_epi32(avx2_splat(INT32_MIN), avx2_max(exponent, avx2_splat(0)));
    const avx2_i size = _mm256_min_epu32(_mm256_abs_epi32(x), most), shift = avx2_sub(avx2_splat(31), exponent);
    const avx2_i even = avx2_round_once(size, mantissa, shift, to_even);
    const avx2_i odd = avx2_round_once(avx2_odd(size), avx2_odd(mantissa), avx2_odd(shift), to_even);
    return _mm256_sign_epi32(_mm256_blend_epi32(even, _mm256_slli_epi64(odd, 32), 0xaa), x);
}

ES_INLINE avx2_i avx2_divide_away(avx2_i x, int32_t divisor) {
    const avx2_f size = _mm256_cvtepi32_ps(avx2_add(_mm256_abs_epi32(x), avx2_splat(divisor / 2)));
    return _mm256_sign_epi32(_mm256_cvttps_epi32(avx2_fdiv(size, avx2_fsplat((float)divisor))), x);
}

/* The four vectors as 32 bytes, in order. */
ES_INLINE avx2_i avx2_bytes(avx2_i a, avx2_i b, avx2_i c, avx2_i d, int zero_point, int low, int high) {
    const avx2_i offset = _mm256_set1_epi16((short)zero_point);
    const avx2_i ab = _mm256_adds_epi16(_mm256_packs_epi32(a, b), offset);
    const avx2_i cd = _mm256_adds_epi16(_mm256_packs_epi32(c, d), offset);
    avx2_i bytes = _mm256_permutevar8x32_epi32(_mm256_packs_epi16(ab, cd), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    if (low > -128) bytes = _mm256_max_epi8(bytes, _mm256_set1_epi8((char)low));
    return high < 127 ? _mm256_min_epi8(bytes, _mm256_set1_epi8((char)high)) : bytes;
}
ES_INLINE void avx2_narrow(int8_t *p, avx2_i v, int zero_point, int low, int high) {
    _mm_storel_epi64((__m128i *)p, _mm256_castsi256_si128(avx2_bytes(v, v, v, v, zero_point, low, high)));
}
ES_INLINE void avx2_narrow_shorts(int16_t *p, avx2_i v, int low, int high) {
    const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(v), _mm256_extracti128_si256(v, 1));
    _mm_storeu_si128((__m128i *)p, _mm_min_epi16(_mm_max_epi16(shorts, _mm_set1_epi16((short)low)), _mm_set1_epi16((short)high)));
}
ES_INLINE void avx2_store_halves(int8_t *p, int8_t *q, __m128i bytes) {
    _mm_storel_epi64((__m128i *)p, bytes);
    _mm_storel_epi64((__m128i *)q, _mm_unpackhi_epi64(bytes, bytes));
}
ES_INLINE void avx2_narrow4(int8_t *p, int8_t *q, int8_t *r, int8_t *s, avx2_i a, avx2_i b, avx2_i c, avx2_i d,
                            int zero_point, int low, int high) {
    const avx2_i bytes = avx2_bytes(a, b, c, d, zero_point, low, high);
    avx2_store_halves(p, q, _mm256_castsi256_si128(bytes));
    avx2_store_halves(r, s, _mm256_extracti128_si256(bytes, 1));
}

#endif
