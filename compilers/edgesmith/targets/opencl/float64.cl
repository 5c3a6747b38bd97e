/* The prelude's routines for doubles. OpenCL rounds their division and square root correctly. */
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define es_abs_f64 fabs
#define es_atan_f64 atan
#define es_ceil_f64 ceil
#define es_cos_f64 cos
#define es_erf_f64 erf
#define es_exp_f64 exp
#define es_expm1_f64 expm1
#define es_floor_f64 floor
#define es_log_f64 log
#define es_log1p_f64 log1p
#define es_pow_f64 pow
#define es_rem_f64 fmod
#define es_round_f64 rint
#define es_sin_f64 sin
#define es_sqrt_f64 sqrt
#define es_tanh_f64 tanh

ES_INLINE double es_sigmoid_f64(double x) {
    const double power = exp(-fabs(x));
    return (x < 0 ? power : 1.0) / (1.0 + power);
}

ES_INLINE double es_sign_f64(double x) { return x > 0 ? 1.0 : x < 0 ? -1.0 : x; }
ES_INLINE double es_min_f64(double a, double b) { return ((a < b) | (a != a)) ? a : b; }
ES_INLINE double es_max_f64(double a, double b) { return ((a > b) | (a != a)) ? a : b; }
ES_INLINE long es_truncate_f64(double x) { return x >= -0x1p63 && x < 0x1p63 ? (long)x : 0; }
