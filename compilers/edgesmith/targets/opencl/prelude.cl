/* The names that Edgesmith's loops use, in terms of OpenCL C. */

/* Only an explicit fma() fuses, so that a float which is then quantised rounds as the model means it to. */
#pragma OPENCL FP_CONTRACT OFF

typedef char int8_t;
typedef uchar uint8_t;
typedef short int16_t;
typedef ushort uint16_t;
typedef int int32_t;
typedef uint uint32_t;
typedef long int64_t;
typedef ulong uint64_t;
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX

/* Oclgrind, which runs SPIR, cannot execute what the inlining of a restricted pointer leaves behind. */
#ifdef __SPIR__
#define ES_RESTRICT
#else
#define ES_RESTRICT restrict
#endif

/* The host asks whether the device has a fused multiply-add. One that is emulated, as on Adreno, is very slow. */
#ifdef ES_NO_FMA
#undef fma
#define fma mad
#endif

/* Runs a statement for each of a group's items. Where the device allows fewer work-items, each takes several. */
#ifdef ES_FEWER_ITEMS
#define ES_GROUP_OF(count)
#define ES_ITEMS(count) for (int es_own = item, item = es_own; item < count; item += get_local_size(0))
#else
#define ES_GROUP_OF(count) __attribute__((reqd_work_group_size(count, 1, 1)))
#define ES_ITEMS(count)
#endif

/* Given a group's size, NVIDIA's compiler saves registers by waiting for each load before it starts the next. Without
 * one it takes the 128 that the host offers, which is much faster for a kernel that has few work-items. */
#ifdef ES_PTX
#define ES_ROOMY_GROUP_OF(count)
#else
#define ES_ROOMY_GROUP_OF ES_GROUP_OF
#endif

#ifdef ES_PTX
#define ES_PREFETCH(address) asm volatile("prefetch.global.L1 [%0];" : : "l"(address))
#else
#define ES_PREFETCH(address)
#endif

/* With --float16, the type of short runs of products. */
#ifdef cl_khr_fp16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half es_real;
typedef half4 es_real4;
#define convert_es_real4 convert_half4
#else
typedef float es_real;
typedef float4 es_real4;
#define convert_es_real4 convert_float4
#endif

#include "es_scalar.h"
#include "rounded.cl"

/* The general form measured no slower on a GPU. */
#define es_rescale_positive es_rescale_twice

/* At -O0, as the C targets' baseline has auto-vectorisation off. OpenCL has no build option for that. */
#ifdef __clang__
#define ES_SCALAR_LOOP _Pragma("clang loop vectorize(disable)")
#else
#define ES_SCALAR_LOOP
#endif

#define ES_INFINITY INFINITY
#define ES_NAN NAN

#define es_abs fabs
#define es_atan atan
#define es_ceil ceil
#define es_cos cos
#define es_erf erf
#define es_exp exp
#define es_expm1 expm1
#define es_floor floor
#define es_log log
#define es_log1p log1p
#define es_pow pow
#define es_rem fmod
#define es_round rint
#define es_sin sin
#define es_tanh tanh

/* For such divisors NVIDIA's quick division, which has no branch, is within 2 ulps. */
#ifdef ES_PTX
#define es_by_one_to_two(a, b) native_divide(a, b)
#else
#define es_by_one_to_two(a, b) ((a) / (b))
#endif

/* For the float type T, whose routines have the suffix S. */
#define ES_REAL_ROUTINES(S, T)                                                  \
    ES_INLINE T es_sigmoid##S(T x) {                                            \
        const T power = exp(-fabs(x));                                          \
        return es_by_one_to_two##S(x < 0 ? power : (T)1, (T)1 + power);         \
    }                                                                           \
    ES_INLINE T es_sign##S(T x) { return x > 0 ? (T)1 : x < 0 ? (T)-1 : x; }    \
    /* A NaN on either side is the result. */                                   \
    ES_INLINE T es_min##S(T a, T b) { return ((a < b) | (a != a)) ? a : b; }    \
    ES_INLINE T es_max##S(T a, T b) { return ((a > b) | (a != a)) ? a : b; }    \
    ES_INLINE long es_truncate##S(T x) { return x >= -0x1p63f && x < 0x1p63f ? (long)x : 0; }

ES_REAL_ROUTINES(, float)

/* The nearest integer, limited to 2^22 either way; 0 for NaN. */
ES_INLINE float es_limited(float x) { return x == x ? clamp(x, -0x1p22f, 0x1p22f) : 0.0f; }
ES_INLINE int es_steps_even(float x) { return (int)rint(es_limited(x)); }
ES_INLINE int es_steps_away(float x) { return (int)round(es_limited(x)); }
