/* Stands in for the compiler's header, so that AVX-512 and VNNI kernels can be tested on any processor.
 * SIMDe implements Intel's intrinsics in portable C. Those that Debian's version lacks are written out below,
 * from their definitions in Intel's guide. */
#pragma once
#define SIMDE_ENABLE_NATIVE_ALIASES
/* Calls, not inlined bodies: that compiles many times faster. */
#define SIMDE_NO_INLINE
#define always_inline unused
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>
#include <simde/x86/fma.h>

typedef union {
    simde__m512i vector;
    simde__m512 floats;
    simde__m256i half;
    simde__m128i quarter;
    int32_t i32[16];
    int16_t i16[32];
    int8_t i8[64];
    uint16_t u16[32];
    uint8_t u8[64];
    float f32[16];
} lanes;

#define EACH(field, value, result)                     \
    lanes r;                                           \
    for (int i = 0; i < 16; i++) r.field[i] = (value); \
    return r.result

static simde__m512 to_float(lanes a) { EACH(f32, (float)a.i32[i], floats); }
static simde__m512i to_int(lanes a) { EACH(i32, (int32_t)a.f32[i], vector); }
static simde__m512i from_bytes(lanes a) { EACH(i32, a.i8[i], vector); }
static simde__m512i from_shorts(lanes a) { EACH(i32, a.i16[i], vector); }
static simde__m512i from_unsigned_bytes(lanes a) { EACH(i32, a.u8[i], vector); }
static simde__m512i from_unsigned_shorts(lanes a) { EACH(i32, a.u16[i], vector); }
static simde__m512i to_nearest(lanes a) { EACH(i32, (int32_t)__builtin_rintf(a.f32[i]), vector); }
static simde__m512i gather(lanes a, const void *p) { EACH(i32, ((const int32_t *)p)[a.i32[i]], vector); }
static simde__m512i shift_right(lanes a, lanes b) { EACH(i32, a.i32[i] >> ((uint32_t)b.i32[i] > 31 ? 31 : b.i32[i]), vector); }
static simde__m512i to_floor(lanes a) { EACH(i32, (int32_t)__builtin_floorf(a.f32[i]), vector); }
static simde__m512 scale(lanes a, lanes b) { EACH(f32, a.f32[i] * __builtin_exp2(__builtin_floorf(b.f32[i])), floats); }
static simde__m512 from_halves(lanes a) { EACH(f32, simde_float16_to_float32(simde_uint16_as_float16(a.u16[i])), floats); }

/* A double holds the product exactly, and `error` is what its sum loses. */
static float multiply_add_down(double a, double b, double c) {
    const double product = a * b, sum = product + c, seen = sum - product, error = (product - (sum - seen)) + (c - seen);
    const float nearest = (float)sum;
    return nearest > sum || (nearest == sum && error < 0) ? __builtin_nextafterf(nearest, -__builtin_inff()) : nearest;
}
static simde__m512 fmadd_down(lanes a, lanes b, lanes c) { EACH(f32, multiply_add_down(a.f32[i], b.f32[i], c.f32[i]), floats); }
static float multiply_add_inward(double a, double b, double c) { return a * b + c < 0 ? -multiply_add_down(-a, b, -c) : multiply_add_down(a, b, c); }
static simde__m512 fmadd_inward(lanes a, lanes b, lanes c) { EACH(f32, multiply_add_inward(a.f32[i], b.f32[i], c.f32[i]), floats); }

static simde__m512i masked_bytes(uint64_t mask, const void *p) {
    lanes r;
    for (int i = 0; i < 64; i++) r.i8[i] = mask >> i & 1 ? ((const int8_t *)p)[i] : 0;
    return r.vector;
}

/* Those with a rounding mode do those that Edgesmith asks of them. */
#define _MM_FROUND_NO_EXC 8
#define IS_DOWN(mode) ((mode & 3) == _MM_FROUND_TO_NEG_INF)
#define _mm512_cvt_roundps_epi32(a, mode) (IS_DOWN(mode) ? to_floor : to_int)((lanes){.floats = a})
#define _mm512_fmadd_round_ps(a, b, c, mode) (IS_DOWN(mode) ? fmadd_down : fmadd_inward)((lanes){.floats = a}, (lanes){.floats = b}, (lanes){.floats = c})
#define _mm512_sub_round_ps(a, b, nearest) simde_mm512_sub_ps(a, b)
#define _mm512_scalef_ps(a, b) scale((lanes){.floats = a}, (lanes){.floats = b})
#define _mm512_maskz_loadu_epi8 masked_bytes
#define _mm512_cvtepi32_ps(a) to_float((lanes){.vector = a})
#define _mm512_cvtph_ps(a) from_halves((lanes){.half = a})
#define _mm512_cvttps_epi32(a) to_int((lanes){.floats = a})
#define _mm512_cvtepi8_epi32(a) from_bytes((lanes){.quarter = a})
#define _mm512_cvtepi16_epi32(a) from_shorts((lanes){.half = a})
#define _mm512_cvtepu8_epi32(a) from_unsigned_bytes((lanes){.quarter = a})
#define _mm512_cvtepu16_epi32(a) from_unsigned_shorts((lanes){.half = a})
#define _mm512_cvtps_epi32(a) to_nearest((lanes){.floats = a})
#define _mm512_i32gather_epi32(a, p, four) gather((lanes){.vector = a}, p)
#define _mm512_i32gather_ps(a, p, four) (simde__m512) gather((lanes){.vector = a}, p)
#define _mm512_srav_epi32(a, b) shift_right((lanes){.vector = a}, (lanes){.vector = b})
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
#undef _mm512_madd_epi16 /* its alias there has the wrong arguments */
#define _mm512_madd_epi16 simde_mm512_madd_epi16

/* From here on, the vector layers take their VNNI forms if the test asks. */
#if defined(TEST_AVX512_VNNI)
#define __AVX512VNNI__ 1
#define __AVX512VL__ 1
#elif defined(TEST_AVX_VNNI)
#define __AVXVNNI__ 1
#endif
