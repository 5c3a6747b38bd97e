/* Requantisation whose rounding and limits are only known at run time. */
#ifndef ES_ROUNDING_H
#define ES_ROUNDING_H

#include "es_hvx_requant.h"
#include "es_records.h"

/* Calls an inline function with the rounding as a constant first argument, so that its loops do not branch. */
#define ES_WITH_ROUNDING(rounding, function, ...)                                   \
    do {                                                                            \
        if ((rounding) == ES_TWICE) function(ES_TWICE, __VA_ARGS__);                \
        else if ((rounding) == ES_AWAY) function(ES_AWAY, __VA_ARGS__);             \
        else if ((rounding) == ES_EVEN) function(ES_EVEN, __VA_ARGS__);             \
        else function(ES_TWICE_RAISED, __VA_ARGS__);                                \
    } while (0)

#define ES_UNROLLED _Pragma("clang loop unroll(full)")

ES_INLINE es_vector es_halves(int rounding, es_vector x, es_vector mantissa, es_vector shift) {
    if (rounding == ES_AWAY) return es_halves_away(x, mantissa, shift, ES_NEGATIVES | ES_RAISES);
    if (rounding == ES_EVEN) return es_halves_even(x, mantissa, shift, ES_NEGATIVES | ES_RAISES);
    return es_halves_twice(x, mantissa, shift, rounding == ES_TWICE ? ES_NEGATIVES : ES_NEGATIVES | ES_RAISES);
}

struct es_limits {
    es_vector low, high;
    int zero_point;
};

ES_INLINE struct es_limits es_limits_of(const struct es_layer *layer) {
    return (struct es_limits){es_splat8(layer->low), es_splat8(layer->high), (int8_t)layer->zero_point};
}

ES_INLINE es_vector es_limited(es_vector v, struct es_limits limits) {
    return Q6_Vb_vmin_VbVb(Q6_Vb_vmax_VbVb(v, limits.low), limits.high);
}

ES_INLINE es_vector es_woven(const es_vector halves[4], struct es_limits limits) {
    return es_limited(es_narrow_interleaved(halves[0], halves[1], halves[2], halves[3], limits.zero_point, INT8_MIN, INT8_MAX), limits);
}

ES_INLINE es_vector es_in_turn(es_vector a, es_vector b, es_vector c, es_vector d, struct es_limits limits) {
    return es_limited(es_narrow_in_turn(a, b, c, d, limits.zero_point, INT8_MIN, INT8_MAX), limits);
}

/* Writes a whole vector, or fewer bytes. */
ES_INLINE void es_put(int8_t *to, es_vector v, int32_t bytes) {
    if (bytes >= 128) es_store(to, v);
    else es_store_part(to, v, bytes);
}

#endif
