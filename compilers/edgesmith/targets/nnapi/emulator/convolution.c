/* Convolutions and dense layers. Quantised operands are centred into int16, and summed in int32. */
#include "emulator.h"

/* Pixels whose windows are gathered at a time; and the tile of sums that stays in registers. */
enum { BATCH = 32, TILE_PIXELS = 4, TILE_FILTERS = 3, LANES = 8 };
typedef float lanes __attribute__((vector_size(4 * LANES), aligned(4)));

/* A product at work. Its sums are float or int32, with the output's shape. */
struct product {
    const struct value *x, *filter, *bias;
    struct value *y;
    struct window window;
    size_t groups;
    bool is_float;
    const void *pixels, *weights;
    void *sums, *patches;
};

static void float_tile(float *sums, size_t stride, const float *patches, size_t pixels, const float *weights,
                       size_t filters, size_t depth) {
    /* A tile at the edge repeats its last row. */
    const float *p[TILE_PIXELS], *w[TILE_FILTERS];
    for (size_t i = 0; i < TILE_PIXELS; i++) p[i] = patches + (i < pixels ? i : pixels - 1) * depth;
    for (size_t j = 0; j < TILE_FILTERS; j++) w[j] = weights + (j < filters ? j : filters - 1) * depth;
    lanes partial[TILE_PIXELS][TILE_FILTERS] = {0};
    size_t k = 0;
    for (; k + LANES <= depth; k += LANES)
#pragma GCC unroll 4
        for (size_t i = 0; i < TILE_PIXELS; i++)
#pragma GCC unroll 3
            for (size_t j = 0; j < TILE_FILTERS; j++)
                partial[i][j] += *(const lanes *)(p[i] + k) * *(const lanes *)(w[j] + k);
    for (size_t i = 0; i < TILE_PIXELS && i < pixels; i++)
        for (size_t j = 0; j < TILE_FILTERS && j < filters; j++) {
            float sum = 0;
            for (size_t lane = 0; lane < LANES; lane++) sum += partial[i][j][lane];
            for (size_t rest = k; rest < depth; rest++) sum += p[i][rest] * w[j][rest];
            sums[i * stride + j] = sum;
        }
}

static int32_t integer_dot(const int16_t *a, const int16_t *b, size_t depth) {
    uint32_t sum = 0;
    for (size_t k = 0; k < depth; k++) sum += (uint32_t)(a[k] * b[k]);
    return (int32_t)sum;
}

/* Where in the input a tap of an output pixel's window lies, in pixels; or -1 if on padding. */
static ptrdiff_t tap_place(const struct product *p, size_t pixel, int32_t tap) {
    const struct slide *rows = &p->window.rows, *columns = &p->window.columns;
    const ptrdiff_t height = p->x->dims[1], width = p->x->dims[2], line = (ptrdiff_t)pixel / columns->places;
    const ptrdiff_t row = line % rows->places * rows->stride - rows->before + tap / columns->size * rows->dilation;
    const ptrdiff_t column =
        (ptrdiff_t)pixel % columns->places * columns->stride - columns->before + tap % columns->size * columns->dilation;
    if (row < 0 || row >= height || column < 0 || column >= width) return -1;
    return (line / rows->places * height + row) * width + column;
}

static void gather_patches(const struct product *p, size_t first, size_t pixels, size_t group) {
    const size_t bytes = p->filter->dims[3] * (p->is_float ? sizeof(float) : sizeof(int16_t));
    char *patch = p->patches;
    for (size_t pixel = first; pixel < first + pixels; pixel++)
        for (int32_t tap = 0; tap < p->window.rows.size * p->window.columns.size; tap++, patch += bytes) {
            const ptrdiff_t place = tap_place(p, pixel, tap);
            if (place < 0) memset(patch, 0, bytes);
            else memcpy(patch, (const char *)p->pixels + (place * p->groups + group) * bytes, bytes);
        }
}

static void sum_windows(const struct product *p) {
    const size_t channels = p->filter->dims[0], filters = channels / p->groups, depth = extent(p->filter, 1, 4);
    const size_t total = count(p->y) / channels;
    for (size_t first = 0; first < total; first += BATCH)
        for (size_t group = 0; group < p->groups; group++) {
            const size_t pixels = total - first < BATCH ? total - first : BATCH, stop = (group + 1) * filters;
            gather_patches(p, first, pixels, group);
            for (size_t j = group * filters; j < stop; j += p->is_float ? TILE_FILTERS : 1)
                for (size_t i = 0; i < pixels; i += p->is_float ? TILE_PIXELS : 1) {
                    const size_t at = (first + i) * channels + j;
                    if (p->is_float)
                        float_tile((float *)p->sums + at, channels, (const float *)p->patches + i * depth, pixels - i,
                                   (const float *)p->weights + j * depth, stop - j, depth);
                    else
                        ((int32_t *)p->sums)[at] = integer_dot((const int16_t *)p->patches + i * depth,
                                                               (const int16_t *)p->weights + j * depth, depth);
                }
        }
}

static void accumulate(const struct product *p, size_t sum, size_t pixel, size_t weight) {
    if (p->is_float) ((float *)p->sums)[sum] += ((const float *)p->pixels)[pixel] * ((const float *)p->weights)[weight];
    else ((int32_t *)p->sums)[sum] += ((const int16_t *)p->pixels)[pixel] * ((const int16_t *)p->weights)[weight];
}

static void sum_depthwise(const struct product *p) {
    const size_t depth = p->x->dims[3], channels = p->y->dims[3], copies = channels / depth;
    for (size_t pixel = 0, total = count(p->y) / channels; pixel < total; pixel++)
        for (int32_t tap = 0; tap < p->window.rows.size * p->window.columns.size; tap++) {
            const ptrdiff_t place = tap_place(p, pixel, tap);
            for (size_t copy = 0; place >= 0 && copy < copies; copy++)
                for (size_t c = 0; c < depth; c++)
                    accumulate(p, pixel * channels + c * copies + copy, place * depth + c, tap * channels + c * copies + copy);
        }
}

/* The window slides over the output, and each input pixel is one of its places. */
static void sum_transposed(const struct product *p) {
    struct product mirror = *p;
    mirror.x = p->y;
    const size_t depth = p->x->dims[3], channels = p->y->dims[3];
    const int32_t taps = p->window.rows.size * p->window.columns.size;
    for (size_t pixel = 0, total = count(p->x) / depth; pixel < total; pixel++)
        for (int32_t tap = 0; tap < taps; tap++) {
            const ptrdiff_t place = tap_place(&mirror, pixel, tap);
            for (size_t j = 0; place >= 0 && j < channels; j++)
                for (size_t c = 0; c < depth; c++)
                    accumulate(p, place * channels + j, pixel * depth + c, (j * taps + tap) * depth + c);
        }
}

static int16_t *centred(const struct value *x) {
    const size_t total = count(x);
    int16_t *values = malloc(total * sizeof *values + 1);
    for (size_t at = 0; values && at < total; at++) values[at] = (int16_t)(stored(x, at) - x->zero_point);
    return values;
}

static int finish(const struct product *p, struct range range) {
    const size_t channels = count(p->bias), total = count(p->y);
    if (p->is_float) {
        float *y = p->y->data;
        for (size_t at = 0; at < total; at += channels)
            for (size_t c = 0; c < channels; c++) y[at + c] = (float)limit(y[at + c] + ((const float *)p->bias->data)[c], range);
        return 0;
    }
    for (size_t c = 0; c < channels; c++) {
        const float unit = p->x->scale * (p->filter->scales ? p->filter->scales[c] : p->filter->scale);
        REQUIRE(p->filter->scales ? p->bias->scale == 0 : fabs(unit - (double)p->bias->scale) <= 1e-6 * unit);
        const struct multiplier factor = multiplier_of((double)unit / p->y->scale);
        const uint32_t bias = ((const uint32_t *)p->bias->data)[c];
        for (size_t at = c; at < total; at += channels) {
            const double scaled = multiply((int32_t)(((const uint32_t *)p->sums)[at] + bias), factor);
            put_stored(p->y, at, limit(scaled + p->y->zero_point, range));
        }
    }
    return 0;
}

/* The output has been allocated. */
static int compute(struct product *p, void sum(const struct product *), int32_t activation) {
    struct range range;
    TRY(fused_range(activation, p->y, &range));
    REQUIRE(p->bias->rank == 1 && p->bias->dims[0] == p->y->dims[p->y->rank - 1]);
    p->is_float = !is_quantised(p->x);
    p->pixels = p->is_float ? p->x->data : centred(p->x);
    p->weights = p->is_float ? p->filter->data : centred(p->filter);
    p->sums = p->is_float ? p->y->data : calloc(count(p->y) + 1, sizeof(int32_t));
    p->patches = malloc(BATCH * extent(p->filter, 1, 4) * sizeof(float));
    int result = NN(OUT_OF_MEMORY);
    if (p->pixels && p->weights && p->sums && p->patches) {
        sum(p);
        result = finish(p, range);
    }
    if (!p->is_float) {
        free((void *)p->pixels);
        free((void *)p->weights);
        free(p->sums);
    }
    free(p->patches);
    return result;
}

int convolve(struct call *call) {
    const struct value *in = call->in, *x = in, *filter = in + 1;
    const bool depthwise = call->code == NN(DEPTHWISE_CONV_2D), has_count = call->code != NN(CONV_2D);
    REQUIRE(x->rank == 4 && filter->rank == 4);
    struct product p = {x, filter, in + 2, call->out, .groups = 1};
    uint32_t next = 3;
    const uint32_t implicit_count = 7 + has_count;
    TRY(read_padding(call, &next, call->input_count > implicit_count && in[implicit_count].type == NN(INT32), &p.window));
    const int32_t number = has_count ? integer(&in[next++]) : 1, activation = integer(&in[next]);
    struct slide *rows = &p.window.rows, *columns = &p.window.columns;
    if (call->input_count > next + 2) {
        columns->dilation = integer(&in[next + 2]);
        rows->dilation = integer(&in[next + 3]);
    }
    rows->size = (int32_t)filter->dims[1];
    columns->size = (int32_t)filter->dims[2];
    TRY(place_window(rows, (int32_t)x->dims[1], p.window.padding_code));
    TRY(place_window(columns, (int32_t)x->dims[2], p.window.padding_code));
    const uint32_t channels = filter->dims[depthwise ? 3 : 0];
    REQUIRE(number > 0);
    if (depthwise) REQUIRE(filter->dims[0] == 1 && channels == x->dims[3] * number);
    else REQUIRE(x->dims[3] == filter->dims[3] * number && channels % number == 0);
    p.groups = (size_t)number;
    TRY(allocate(p.y, 4, (uint32_t[]){x->dims[0], rows->places, columns->places, channels}));
    return compute(&p, depthwise ? sum_depthwise : sum_windows, activation);
}

int fully_connect(struct call *call) {
    struct value x = call->in[0], filter = call->in[1];
    REQUIRE(x.rank >= 2 && filter.rank == 2 && count(&x) % filter.dims[1] == 0);
    const uint32_t units = filter.dims[0], depth = filter.dims[1], batch = (uint32_t)(count(&x) / depth);
    TRY(allocate(call->out, 2, (uint32_t[]){batch, units}));
    x.rank = filter.rank = 4;
    memcpy(x.dims, (uint32_t[]){batch, 1, 1, depth}, 4 * sizeof depth);
    memcpy(filter.dims, (uint32_t[]){units, 1, 1, depth}, 4 * sizeof depth);
    const struct slide point = {.size = 1, .stride = 1, .dilation = 1, .places = 1};
    struct product p = {&x, &filter, &call->in[2], call->out, {point, point, 0}, .groups = 1};
    return compute(&p, sum_windows, integer(&call->in[3]));
}

int transpose_convolve(struct call *call) {
    const struct value *in = call->in, *x = in, *filter = in + 1;
    REQUIRE(x->rank == 4 && filter->rank == 4 && x->dims[3] == filter->dims[3]);
    struct product p = {x, filter, in + 2, call->out, .groups = 1};
    const bool is_explicit = in[3].type == NN(INT32);
    uint32_t next = is_explicit ? 3 : 4, dims[4] = {x->dims[0], 0, 0, filter->dims[0]};
    TRY(read_padding(call, &next, is_explicit, &p.window));
    REQUIRE(is_explicit || count(&in[3]) == 4);
    for (uint32_t at = 1; at <= 2; at++) {
        struct slide *axis = at == 1 ? &p.window.rows : &p.window.columns;
        REQUIRE(axis->stride > 0);
        axis->size = (int32_t)filter->dims[at];
        axis->places = (int32_t)x->dims[at];
        int32_t length = (axis->places - 1) * axis->stride + axis->size - axis->before - axis->after;
        if (!is_explicit) length = (int32_t)stored(&in[3], integer(&in[8]) ? at + 1 : at);
        if (p.window.padding_code == NN(PADDING_SAME)) pad_same(axis, length);
        REQUIRE(length > 0 && axis->before >= 0);
        dims[at] = (uint32_t)length;
    }
    TRY(allocate(p.y, 4, dims));
    return compute(&p, sum_transposed, integer(&in[next]));
}
