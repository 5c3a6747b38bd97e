/* Convolutions and dense layers of any shape.
 *
 * Weights are unsigned, in vectors of 32 channels (a block) by 4 inputs; inputs are signed, in scalar registers.
 * The constants of a group of up to four blocks are [block][bias, minus the weights' zero, mantissa, shift],
 * then [word of the window][block]. Weights past the window's end are that zero, so any input may meet them.
 */
#ifndef ES_CONVOLUTION_H
#define ES_CONVOLUTION_H

#include "es_rounding.h"

ES_INLINE void es_finish_group(int rounding, int pixels, int blocks, es_vector sums[ES_TILE][4], const es_vector *parameters) {
    /* A block at a time, and each rounding on its own side of the branch, so that the sums stay in registers. */
    ES_UNROLLED
    for (int block = 0; block < blocks; block++) {
        ES_FENCE(parameters);
        ES_UNROLLED
        for (int pixel = 0; pixel < pixels; pixel++) {
            if (rounding != ES_TWICE) ES_SETTLE(sums[pixel][block]);
            sums[pixel][block] = es_halves(rounding, sums[pixel][block], parameters[4 * block + 2], parameters[4 * block + 3]);
            if (rounding != ES_TWICE) ES_SETTLE(sums[pixel][block]);
        }
    }
}

ES_INLINE void es_write_group(int pixels, int blocks, es_vector sums[ES_TILE][4], const struct es_layer *layer, int8_t *y, int32_t bytes) {
    ES_FENCE(layer);
    const struct es_limits limits = es_limits_of(layer);
    const uint32_t pitch = layer->channels;
    es_vector results[ES_TILE];
    if (blocks == 1 && pixels == ES_TILE) {
        results[0] = es_in_turn(sums[0][0], sums[1][0], sums[2][0], sums[3][0], limits);
        if (pitch == 32) {
            es_store(y, results[0]);
            return;
        }
        ES_UNROLLED
        for (int pixel = 1; pixel < pixels; pixel++) results[pixel] = Q6_V_vror_VR(results[0], 32 * pixel);
    } else if (blocks == 2 && pixels == ES_TILE) {
        ES_UNROLLED
        for (int pixel = 0; pixel < pixels; pixel += 2) {
            results[pixel] = es_in_turn(sums[pixel][0], sums[pixel][1], sums[pixel + 1][0], sums[pixel + 1][1], limits);
            results[pixel + 1] = Q6_V_vror_VR(results[pixel], 64);
        }
        if (pitch == 64) {
            es_store(y, results[0]);
            es_store(y + 128, results[2]);
            return;
        }
    } else {
        ES_UNROLLED
        for (int pixel = 0; pixel < pixels; pixel++) {
            const es_vector *const own = sums[pixel];
            results[pixel] = es_in_turn(own[0], own[1 % blocks], own[2 % blocks], own[3 % blocks], limits);
        }
    }
    if (blocks == 4 && bytes >= 128) {
        ES_UNROLLED
        for (int pixel = 0; pixel < pixels; pixel++) es_store(y + pixel * pitch, results[pixel]);
        return;
    }
    ES_UNROLLED
    for (int pixel = 0; pixel < pixels; pixel++) es_store_part(y + pixel * pitch, results[pixel], bytes);
}

ES_INLINE void es_group(int pixels, int blocks, const struct es_layer *layer, int8_t *y, int32_t bytes, const uint64_t *windows,
                        uint32_t units, const int32_t *totals, const es_vector *parameters) {
    es_vector sums[ES_TILE][4];
    ES_UNROLLED
    for (int pixel = 0; pixel < pixels; pixel++) {
        ES_UNROLLED
        for (int block = 0; block < blocks; block++)
            sums[pixel][block] = Q6_Vw_vmpyieacc_VwVwVh(parameters[4 * block], Q6_V_vsplat_R(totals[pixel]), parameters[4 * block + 1]);
    }
    const es_vector *weights = parameters + 4 * blocks;
    __builtin_assume(units > 0);
    ES_ROLLED
    for (uint32_t unit = 0; unit < units; unit++, weights += 2 * blocks) {
        ES_UNROLLED
        for (int word = 0; word < 2; word++) {
            ES_UNROLLED
            for (int at = 0; at < pixels * blocks; at++) {
                const int pixel = at % pixels, block = at / pixels;
                const int32_t inputs = (int32_t)(windows[pixel * units + unit] >> 32 * word);
                sums[pixel][block] = Q6_Vw_vrmpyacc_VwVubRb(sums[pixel][block], weights[word * blocks + block], inputs);
            }
        }
    }
    ES_WITH_ROUNDING(layer->rounding, es_finish_group, pixels, blocks, sums, parameters);
    es_write_group(pixels, blocks, sums, layer, y, bytes);
}

/* Computes all channels of a few pixels, whose gathered windows lie one after another. */
ES_INLINE void es_tile(int pixels, const struct es_layer *layer, int8_t *y, const uint64_t *windows, uint32_t units,
                       const es_vector *constants) {
    int64_t pairs[ES_TILE] = {0};
    ES_ROLLED
    for (uint32_t unit = 0; unit < units; unit++) {
        ES_UNROLLED
        for (int pixel = 0; pixel < pixels; pixel++)
            pairs[pixel] = __builtin_HEXAGON_M5_vrmacbsu(pairs[pixel], (int64_t)windows[pixel * units + unit], 0x0101010101010101);
    }
    int32_t totals[ES_TILE], left = (int32_t)layer->channels;
    ES_UNROLLED
    for (int pixel = 0; pixel < pixels; pixel++) totals[pixel] = (int32_t)((uint32_t)pairs[pixel] + (uint32_t)(pairs[pixel] >> 32));
    ES_ROLLED
    for (; left > 96; left -= 128, y += 128, constants += 16 + 8 * units) es_group(pixels, 4, layer, y, left, windows, units, totals, constants);
    if (left > 64) es_group(pixels, 3, layer, y, left, windows, units, totals, constants);
    else if (left > 32) es_group(pixels, 2, layer, y, left, windows, units, totals, constants);
    else if (left > 0) es_group(pixels, 1, layer, y, left, windows, units, totals, constants);
}

ES_KERNEL void es_whole_tile(const struct es_layer *layer, int8_t *y, const uint64_t *windows, uint32_t units, const es_vector *constants) {
    es_tile(ES_TILE, layer, y, windows, units, constants);
}

ES_KERNEL void es_one_pixel(const struct es_layer *layer, int8_t *y, const uint64_t *windows, uint32_t units, const es_vector *constants) {
    es_tile(1, layer, y, windows, units, constants);
}

/* A copy and a fill that write whole vectors. `bytes` must be at least 1. */
ES_INLINE void es_take(uint8_t *to, const int8_t *from, uint32_t bytes) {
    es_store(to, es_load_alone(from));
    ES_ROLLED
    for (uint32_t at = 128; __builtin_expect(at < bytes, 0); at += 128) es_store(to + at, es_load_alone(from + at));
}

ES_INLINE void es_blank(uint8_t *to, es_vector pad, uint32_t bytes) {
    ES_ROLLED
    for (uint32_t at = 0; at < bytes; at += 128) es_store(to + at, pad);
}

/* Lays out the window whose corner is at (top, left). `x` is at input row `origin`. */
ES_KERNEL void es_gather(const struct es_layer *layer, uint8_t *to, const int8_t *x, uint32_t origin, uint32_t top, uint32_t left) {
    const struct es_axis down = layer->down, across = layer->across;
    const uint32_t depth = layer->depth, run = across.taps * depth, pitch = across.length * depth;
    /* Positions before the image are negative, which makes them large as unsigned numbers. */
    const int in_one_run = across.dilation == 1 && left < across.length && left + across.taps <= across.length;
    ES_ROLLED
    for (uint32_t tap = 0, row = top; tap < down.taps; tap++, row += down.dilation, to += run) {
        if (__builtin_expect(row < down.length && in_one_run, 1)) {
            es_take(to, x + (row - origin) * pitch + left * depth, run);
            continue;
        }
        ES_ROLLED
        for (uint32_t at = 0, column = left; at < run; at += depth, column += across.dilation) {
            if (row < down.length && column < across.length) es_take(to + at, x + (row - origin) * pitch + column * depth, depth);
            else es_blank(to + at, es_splat8(layer->pad), depth);
        }
    }
}

/* The usual case: a tile's windows are in one row of the output, and all on the image. `x` is at the first's corner. */
ES_INLINE void es_gather_tile(const struct es_layer *layer, uint8_t *to, const int8_t *x, uint32_t units) {
    const uint32_t run = layer->across.taps * layer->depth, step = layer->across.stride * layer->depth, taps = layer->down.taps;
    const uint32_t pitch = layer->down.dilation * layer->across.length * layer->depth;
    __builtin_assume(taps > 0);
    if (run <= 128) {
        ES_UNROLLED
        for (uint32_t pixel = 0; pixel < ES_TILE; pixel++, to += 8 * units, x += step) {
            ES_ROLLED
            for (uint32_t tap = 0; tap < taps; tap++) es_store(to + tap * run, es_load_alone(x + tap * pitch));
        }
        return;
    }
    ES_ROLLED
    for (uint32_t pixel = 0; pixel < ES_TILE; pixel++, to += 8 * units, x += step) {
        ES_ROLLED
        for (uint32_t tap = 0; tap < taps; tap++) es_take(to + tap * run, x + tap * pitch, run);
    }
}

ES_INLINE int es_on_image(const struct es_axis *axis, uint32_t start, uint32_t span) {
    return start < axis->length && start + span <= axis->length;
}

ES_KERNEL void es_kernel_convolution(const struct es_layer *restrict layer, const struct es_call *call, int8_t *y, const int8_t *x,
                                     const void *constants, uint8_t *scratch) {
    const struct es_axis *const down = &layer->down, *const across = &layer->across;
    const uint32_t units = es_window_units(layer), origin = (uint32_t)es_nearest(down, call->first * down->stride);
    const int pointwise = es_taps(layer) == 1 && down->stride == 1 && across->stride == 1 && !down->before && !across->before &&
                          layer->width == across->length && call->stop <= down->length;
    const int in_place = pointwise && layer->depth % 8 == 0 && (uintptr_t)x % 8 == 0;
    const uint32_t height = es_extent(down), breadth = es_span(across, ES_TILE);
    uint32_t row = call->first, column = 0;
    for (uint32_t left = (call->stop - call->first) * layer->width; left > 0;) {
        const uint32_t pixels = left >= ES_TILE ? ES_TILE : 1;
        const uint32_t top = row * down->stride - down->before, edge = column * across->stride - across->before;
        const void *windows = scratch;
        if (in_place) {
            windows = x;
            x += pixels * layer->depth;
        } else if (across->dilation == 1 && column + ES_TILE <= layer->width && es_on_image(down, top, height) &&
                   es_on_image(across, edge, breadth)) {
            es_gather_tile(layer, scratch, x + ((top - origin) * across->length + edge) * layer->depth, units);
            column += ES_TILE;
            if (column == layer->width) column = 0, row++;
        } else {
            ES_ROLLED
            for (uint32_t pixel = 0; pixel < pixels; pixel++) {
                es_gather(layer, scratch + 8 * units * pixel, x, origin, row * down->stride - down->before, column * across->stride - across->before);
                if (++column == layer->width) column = 0, row++;
            }
        }
        if (pixels == 1) es_one_pixel(layer, y, windows, units, constants);
        else es_whole_tile(layer, y, windows, units, constants);
        left -= pixels;
        y += pixels * layer->channels;
    }
}

#endif
