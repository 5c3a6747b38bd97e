/* NEON's rescalings against es_scalar.h, on extremes, ties and seeded values. Exits with the routine that differs. */
#include "es_neon_vector.h"
#include "es_platform_bare.h"

static uint32_t seed = 1;

static int32_t draw(void) {
    seed ^= seed << 13, seed ^= seed >> 17, seed ^= seed << 5;
    return (int32_t)seed;
}

static int all_are(es_i32x4 v, int32_t value) { return vminvq_s32(v) == value && vmaxvq_s32(v) == value; }

static int differing(int32_t x, int32_t mantissa, int32_t exponent) {
    const es_i32x4 v = es_splat_i32x4(x), m = es_splat_i32x4(mantissa), e = es_splat_i32x4(exponent);
    const int32_t twice = es_rescale_twice(x, mantissa, exponent);
    const es_i32x4 positive = es_max_i32x4(es_rescale_positive_i32x4(v, m, e), es_splat_i32x4(0));
    if (!all_are(es_rescale_twice_i32x4(v, m, e), twice)) return 1;
    if (exponent < -1 && !all_are(positive, es_max_i32(twice, 0))) return 2;
    if (!all_are(es_rescale_away_i32x4(v, m, e), es_rescale_away(x, mantissa, exponent))) return 3;
    if (!all_are(es_rescale_even_i32x4(v, m, e), es_rescale_even(x, mantissa, exponent))) return 4;
    const int32_t sum = x % (1 << 22), divisor = 1 + (mantissa >> (16 + (exponent & 15)));
    return all_are(es_divide_away_i32x4(es_splat_i32x4(sum), es_splat_i32x4(divisor)), es_divide_away(sum, divisor)) ? 0 : 5;
}

int main(void) {
    static const int32_t values[] = {INT32_MIN, INT32_MIN + 1, -3, -1, 0, 1, 3, INT32_MAX};
    static const int32_t mantissas[] = {0, 1, 1 << 30, 3 << 29, INT32_MAX};
    for (int32_t exponent = -31; exponent <= 30; exponent++) {
        for (int at = 0; at < 1200; at++) {
            const int32_t mantissa = at % 6 < 5 ? mantissas[at % 6] : draw() & INT32_MAX;
            const int32_t shifted = (int32_t)((uint32_t)(draw() % 8) << (draw() & 31));
            const int32_t x = at < 48 ? values[at / 6] : at < 800 ? shifted : draw() >> (draw() & 31);
            if (differing(x, mantissa, exponent)) return differing(x, mantissa, exponent);
        }
    }
    return 0;
}
