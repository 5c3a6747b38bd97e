/* Products of packed weights for AVX2 and AVX-512. `CodeProduct` in the compiler's records.py describes the routines. */
#ifndef ES_X86_CODES_H
#define ES_X86_CODES_H

#if defined(__AVX2__)
#define ES_IN_REGISTER(vector) __asm__ volatile("" : "+v"(vector))
#else
#define ES_IN_REGISTER(vector) (void)0 /* a library stands in for the instructions */
#endif

/* V is the prefix of our routines, M that of the intrinsics, and HALF a vector of half the size. */
#define ES_CODE_ROUTINES(V, M, HALF)                                                                             \
    ES_INLINE V##_f V##_widen_halves(const uint16_t *p) {                                                        \
        HALF halves;                                                                                             \
        es_copy(&halves, p, sizeof halves);                                                                      \
        return M##_cvtph_ps(halves);                                                                             \
    }                                                                                                            \
    ES_INLINE V##_i V##_nearest(V##_f x) { return M##_cvtps_epi32(x); }                                          \
    ES_INLINE V##_i V##_splat_bytes(const void *p) { return V##_splat_word(p); }                                 \
    ES_INLINE V##_i V##_low_nibbles(V##_i w) { return V##_mask(w, 0x0f0f0f0f); }                                 \
    ES_INLINE V##_i V##_high_nibbles(V##_i w) { return V##_low_nibbles(M##_srli_epi16(w, 4)); }                  \
    ES_INLINE V##_i V##_even_bytes(V##_i w) { return V##_mask(w, 0x00ff00ff); }                                  \
    ES_INLINE V##_i V##_odd_bytes(V##_i w) { return M##_srli_epi16(w, 8); }                                      \
    /* Without this, compilers compute a run's products first, spill them, and add them up as a tree. */         \
    ES_INLINE V##_i V##_in_order(V##_i sums) {                                                                   \
        ES_IN_REGISTER(sums);                                                                                    \
        return sums;                                                                                             \
    }                                                                                                            \
    ES_INLINE V##_i V##_dot_widened(V##_i sums, V##_i a, V##_i w) { return V##_in_order(V##_dot16(sums, a, w)); } \
    /* Two int16 sums in each lane. */                                                                           \
    typedef V##_i V##_shorts;                                                                                    \
    ES_INLINE V##_i V##_shorts_zero(void) { return V##_splat(0); }                                               \
    ES_INLINE V##_i V##_shorts_total(V##_i sums) { return M##_madd_epi16(sums, M##_set1_epi16(1)); }             \
    ES_INLINE V##_i V##_dot_nibbles(V##_i sums, V##_i a, V##_i w) {                                              \
        return V##_in_order(M##_add_epi16(sums, M##_maddubs_epi16(w, a)));                                       \
    }                                                                                                            \
    ES_INLINE V##_i V##_dot_bounded(V##_i sums, V##_i a, V##_i w) { return V##_dot_nibbles(sums, w, a); }

/* The kernels use the widest vectors of the bundle, whose header comes before this one. */
#if defined(ES_AVX512_H)
ES_CODE_ROUTINES(avx512, _mm512, __m256i)
#if defined(__AVX512VNNI__)
#define avx512_dot_codes(sums, a, w) avx512_dot8(sums, w, a)
#endif
#else
ES_CODE_ROUTINES(avx2, _mm256, __m128i)
#if defined(__AVXVNNI__)
#define avx2_dot_codes(sums, a, w) avx2_dot8(sums, w, a)
#endif
#endif

#endif
