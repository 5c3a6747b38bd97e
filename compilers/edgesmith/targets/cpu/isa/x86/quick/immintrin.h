/* A shorter immintrin.h for Edgesmith's own builds, with its pinned Clang; no bundle holds it. The real one
 * takes longer to parse than a small network takes to compile, and nearly all of it is for AVX-512 and later. */
#if defined(__AVX512F__)
#include_next <immintrin.h>
#elif !defined(__IMMINTRIN_H)
#define __IMMINTRIN_H
#include <smmintrin.h>

#include <avxintrin.h>

#include <avx2intrin.h>
#include <avxvnniintrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
#endif
