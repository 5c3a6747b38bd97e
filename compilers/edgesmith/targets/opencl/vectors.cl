/* The loop IR's vectors, of ES_LANES lanes. es_vector.h says what each routine means. */
#define ES_JOIN(a, b) a##b
#define ES_OF(name, lanes) ES_JOIN(name, lanes)
#define ES_WIDE(name) ES_OF(name, ES_LANES)

typedef ES_WIDE(int) es_i32v;
typedef ES_WIDE(uint) es_u32v;
typedef ES_WIDE(long) es_i64v;
typedef ES_WIDE(float) es_f32v;
#define ES_HALF_OF_4 2
#define ES_HALF_OF_8 4
#define ES_HALF_OF_16 8
typedef ES_OF(long, ES_WIDE(ES_HALF_OF_)) es_pairs;
#define as_es_pairs ES_OF(as_long, ES_WIDE(ES_HALF_OF_))
#define as_es_i32v ES_WIDE(as_int)
#define as_es_u32v ES_WIDE(as_uint)

/* PoCL's vloadn, vstoren and convert functions move narrow elements one by one. */
#define ES_VECTOR_TO(V, x) __builtin_convertvector(x, V)
#define ES_UNALIGNED(T) typedef struct __attribute__((packed)) { ES_WIDE(T) all; } es_unaligned_##T;
ES_UNALIGNED(char) ES_UNALIGNED(uchar) ES_UNALIGNED(short) ES_UNALIGNED(ushort) ES_UNALIGNED(int) ES_UNALIGNED(float)

constant int es_lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#define es_ramp_i32v(first, step) (ES_WIDE(vload)(0, es_lanes) * (step) + (first))

#define ES_VECTOR(S, T)                                                                                      \
    ES_INLINE es##S es_splat##S(T x) { return (es##S)(x); }                                                  \
    ES_INLINE es##S es##S##_blend(es_i32v mask, es##S a, es##S b) { return select(b, a, mask); }             \
    ES_INLINE es##S es_merge##S(es##S a, es##S b, int count) { return select(b, a, es_ramp_i32v(0, 1) < count); } \
    ES_INLINE es##S es_upper##S(es##S v, int count) { return shuffle(v, as_es_u32v(es_ramp_i32v(0, 1) ^ count)); }
ES_VECTOR(_i32v, int)
ES_VECTOR(_f32v, float)

#define es_min_i32v min
#define es_max_i32v max
#define es_abs_i32v(a) as_es_i32v(abs(a))
ES_INLINE es_i32v es_sign_i32v(es_i32v a) { return (a < 0) - (a > 0); }
ES_INLINE es_i32v es_shl_i32v(es_i32v a, es_i32v b) { return (a << b) & (as_es_u32v(b) < 32u); }
ES_INLINE es_i32v es_shr_i32v(es_i32v a, es_i32v b) { return a >> as_es_i32v(min(as_es_u32v(b), (es_u32v)(31u))); }
ES_INLINE es_i32v es_shift_away_i32v(es_i32v x, es_i32v shift) {
    const es_u32v halves = abs(x) >> as_es_u32v(shift - 1);
    const es_i32v size = as_es_i32v(halves - (halves >> 1u));
    return select(select(x, select(size, -size, x), shift > 0), (es_i32v)(0), shift > 31);
}
ES_INLINE es_i32v es_divide_away_i32v(es_i32v x, es_i32v divisor) { return (x + es_sign_i32v(x) * (divisor >> 1)) / divisor; }

ES_INLINE es_i64v es_product(es_i32v a, es_i32v b) { return ES_VECTOR_TO(es_i64v, a) * ES_VECTOR_TO(es_i64v, b); }
/* The even and the odd lanes are multiplied where they lie, in pairs of lanes, which takes no shuffles. */
ES_INLINE es_i32v es_multiply_high_i32v(es_i32v a, es_i32v b) {
    const es_pairs x = as_es_pairs(a), y = as_es_pairs(b);
    const es_pairs even = (x << 32 >> 32) * (y << 32 >> 32) + (1L << 30), odd = (x >> 32) * (y >> 32) + (1L << 30);
    return as_es_i32v(((even >> 31) & 0xffffffffL) | ((odd << 1) & ~0xffffffffL));
}
ES_INLINE es_i32v es_rescale_twice_i32v(es_i32v x, es_i32v mantissa, es_i32v exponent) {
    const es_i32v high = es_multiply_high_i32v(x << max(exponent, (es_i32v)(0)), mantissa);
    const es_i32v halves = (high + (high >> 31)) >> (-1 - exponent);
    return select(high, halves - (halves >> 1), exponent < 0);
}
ES_INLINE es_i32v es_rescale_positive_i32v(es_i32v x, es_i32v mantissa, es_i32v exponent) {
    return ((es_multiply_high_i32v(x, mantissa) >> (-1 - exponent)) + 1) >> 1;
}
ES_INLINE es_i32v es_rescale_once(es_i32v x, es_i32v mantissa, es_i32v exponent, bool to_even) {
    const es_i64v product = es_product(x, mantissa), shift = ES_VECTOR_TO(es_i64v, 31 - exponent);
    const es_i64v tie = to_even ? ((product >> shift) & 1L) - 1L : product >> 63;
    return ES_VECTOR_TO(es_i32v, clamp((product + ((es_i64v)(1L) << (shift - 1L)) + tie) >> shift, (es_i64v)(INT_MIN), (es_i64v)(INT_MAX)));
}
#define es_rescale_away_i32v(x, mantissa, exponent) es_rescale_once(x, mantissa, exponent, false)
#define es_rescale_even_i32v(x, mantissa, exponent) es_rescale_once(x, mantissa, exponent, true)

#ifdef ES_ROUNDED_DIVISION
#define es_div_f32v(a, b) ((a) / (b))
#define es_sqrt_f32v sqrt
#else
#define ES_LANE_BY_LANE(value)                                       \
    union { es_f32v all; float lanes[ES_LANES]; } x = {a}, y = {b}; \
    for (int at = 0; at < ES_LANES; at++) x.lanes[at] = value;       \
    return x.all
ES_INLINE es_f32v es_div_f32v(es_f32v a, es_f32v b) { ES_LANE_BY_LANE(es_div(x.lanes[at], y.lanes[at])); }
ES_INLINE es_f32v es_sqrt_f32v(es_f32v a) {
    const es_f32v b = a;
    ES_LANE_BY_LANE(es_sqrt(y.lanes[at]));
}
#endif

ES_INLINE es_f32v es_min_f32v(es_f32v a, es_f32v b) { return select(b, a, (a < b) | (a != a)); }
ES_INLINE es_f32v es_max_f32v(es_f32v a, es_f32v b) { return select(b, a, (a > b) | (a != a)); }
ES_INLINE es_f32v es_sign_f32v(es_f32v x) { return select(x, sign(x), x == x); }
ES_INLINE es_f32v es_sigmoid_f32v(es_f32v x) {
    const es_f32v power = exp(-fabs(x));
    return select((es_f32v)(1.0f), power, x < 0.0f) / (1.0f + power);
}
ES_INLINE es_f32v es_limited_f32v(es_f32v x) { return select((es_f32v)(0.0f), clamp(x, (es_f32v)(-0x1p22f), (es_f32v)(0x1p22f)), x == x); }
#define es_steps_even_f32v(x) ES_VECTOR_TO(es_i32v, rint(es_limited_f32v(x)))
#define es_steps_away_f32v(x) ES_VECTOR_TO(es_i32v, round(es_limited_f32v(x)))
