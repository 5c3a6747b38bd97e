
/* Division and square root of floats, correctly rounded.
 *
 * OpenCL lets a device be 3 or 4 ulps out, and mobile GPUs are. Quantising divides by a scale, so a last bit can change
 * an integer. Where the device cannot promise better, its result is only an estimate, which an integer remainder corrects.
 */
#ifdef ES_ROUNDED_DIVISION
#define es_div(a, b) ((a) / (b))
#define es_sqrt sqrt
#else
ES_INLINE bool es_is_finite_nonzero(float x) { return (as_uint(x) & 0x7fffffffu) - 1u < 0x7f7fffffu; }

/* |x| = significand * 2^(exponent - 23), with the significand in [2^23, 2^24), also for a subnormal x. */
ES_INLINE int es_subnormal_shift(float x) { return max((int)clz(as_uint(x) << 1 | 1u) - 7, 0); }
ES_INLINE uint es_significand(float x) { return (as_uint(x) << es_subnormal_shift(x) & 0x7fffffu) | 0x800000u; }
ES_INLINE int es_exponent(float x) { return max((int)(as_uint(x) >> 23 & 255u), 1) - 127 - es_subnormal_shift(x); }

/* The bits of the float nearest to digits * 2^(exponent - 24), or to a little more if `inexact`. There are 25 digits. */
ES_INLINE uint es_pack(uint digits, int exponent, bool inexact) {
    const int dropped = min(max(-126 - exponent, 0), 26) + 1;
    const uint kept = digits >> dropped, rest = digits - (kept << dropped), tie = 1u << (dropped - 1);
    const uint up = rest > tie || (rest == tie && (inexact || (kept & 1)));
    return exponent > 127 ? 0x7f800000u : ((uint)max(exponent + 126, 0) << 23) + kept + up;
}

ES_ROUTINE float es_div(float a, float b) {
    if (!es_is_finite_nonzero(a) || !es_is_finite_nonzero(b)) {
        /* Only the sign of a finite operand matters here, and a reciprocal of it could overflow. */
        return (es_is_finite_nonzero(a) ? copysign(1.0f, a) : a) / (es_is_finite_nonzero(b) ? copysign(1.0f, b) : b);
    }
    const int smaller = es_significand(a) < es_significand(b), divisor = es_significand(b);
    const uint dividend = es_significand(a) << smaller;
    uint digits = (uint)((float)dividend / (float)divisor * 0x1p24f);
    /* Both products wrap, but their difference is small. */
    int remainder = as_int((dividend << 24) - digits * divisor);
    for (; remainder < 0; remainder += divisor) digits--;
    for (; remainder >= divisor; remainder -= divisor) digits++;
    const uint sign = (as_uint(a) ^ as_uint(b)) & 0x80000000u;
    return as_float(sign | es_pack(digits, es_exponent(a) - es_exponent(b) - smaller, remainder != 0));
}

ES_ROUTINE float es_sqrt(float x) {
    if (!es_is_finite_nonzero(x) || as_int(x) < 0) return sqrt(x);
    const int odd = es_exponent(x) & 1;
    const uint square = es_significand(x) << odd;
    uint digits = (uint)sqrt((float)square * 0x1p25f);
    int remainder = as_int((square << 25) - digits * digits);
    for (; remainder < 0; digits--) remainder += 2 * digits - 1;
    for (; remainder > (int)(2 * digits); digits++) remainder -= 2 * digits + 1;
    return as_float(es_pack(digits, (es_exponent(x) - odd) / 2, remainder != 0));
}
#endif
