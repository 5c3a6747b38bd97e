/* Pools, resizes and the moves between space and depth or batch, all on NHWC images. */
#include "emulator.h"

static size_t place(const struct value *x, size_t batch, size_t row, size_t column, size_t channel) {
    return ((batch * x->dims[1] + row) * x->dims[2] + column) * x->dims[3] + channel;
}

/* The input positions [first, stop) under a window. */
static void cover(const struct slide *axis, uint32_t at, uint32_t length, size_t *first, size_t *stop) {
    const int64_t start = (int64_t)at * axis->stride - axis->before;
    *first = start < 0 ? 0 : (size_t)start;
    *stop = start + axis->size > length ? length : (size_t)(start + axis->size);
}

int pool(struct call *call) {
    const struct value *x = call->in;
    struct value *y = call->out;
    REQUIRE(x->rank == 4 && same_quantisation(x, y));
    struct window window;
    struct range range;
    uint32_t next = 1, index[4] = {0};
    TRY(read_padding(call, &next, call->input_count >= 10, &window));
    window.columns.size = integer(&call->in[next]);
    window.rows.size = integer(&call->in[next + 1]);
    TRY(fused_range(integer(&call->in[next + 2]), y, &range));
    TRY(place_window(&window.rows, (int32_t)x->dims[1], window.padding_code));
    TRY(place_window(&window.columns, (int32_t)x->dims[2], window.padding_code));
    TRY(allocate(y, 4, (uint32_t[]){x->dims[0], window.rows.places, window.columns.places, x->dims[3]}));
    const bool is_max = call->code == NN(MAX_POOL_2D), squares = call->code == NN(L2_POOL_2D);
    for (size_t at = 0, total = count(y); at < total; at++, advance(index, y)) {
        size_t top, bottom, left, right;
        cover(&window.rows, index[1], x->dims[1], &top, &bottom);
        cover(&window.columns, index[2], x->dims[2], &left, &right);
        double result = is_max ? -INFINITY : 0;
        for (size_t row = top; row < bottom; row++)
            for (size_t column = left; column < right; column++) {
                const double seen = stored(x, place(x, index[0], row, column, index[3]));
                result = is_max ? (seen > result ? seen : result) : result + (squares ? seen * seen : seen);
            }
        if (!is_max) result /= (double)((bottom - top) * (right - left));
        put_stored(y, at, limit(squares ? sqrt(result) : result, range));
    }
    return 0;
}

/* The two input positions that an output position lies between, and the share of the second. */
struct source {
    size_t low, high;
    double share;
};

static struct source source_of(uint32_t at, uint32_t from, uint32_t to, bool nearest, bool corners, bool centres) {
    const float scale = corners && to > 1 ? (float)(from - 1) / (float)(to - 1) : (float)from / (float)to;
    float position = centres ? ((float)at + 0.5f) * scale : (float)at * scale;
    if (nearest) position = corners ? roundf(position) : floorf(position);
    else if (centres) position -= 0.5f;
    position = fminf(fmaxf(position, 0), (float)(from - 1));
    return (struct source){(size_t)position, (size_t)ceilf(position), position - floorf(position)};
}

int resize(struct call *call) {
    const struct value *in = call->in, *x = in;
    struct value *y = call->out;
    const bool nearest = call->code == NN(RESIZE_NEAREST_NEIGHBOR);
    const bool corners = call->input_count > 4 && integer(&in[4]), centres = call->input_count > 5 && integer(&in[5]);
    REQUIRE(x->rank == 4 && same_quantisation(x, y) && !(corners && centres));
    uint32_t dims[4] = {x->dims[0], 0, 0, x->dims[3]}, index[4] = {0};
    for (uint32_t axis = 1; axis <= 2; axis++) {
        const struct value *given = &in[3 - axis];
        const double size = given->type == NN(INT32) ? stored(given, 0) : floorf((float)stored(given, 0) * x->dims[axis]);
        REQUIRE(size >= 1 && size <= INT32_MAX);
        dims[axis] = (uint32_t)size;
    }
    TRY(allocate(y, 4, dims));
    for (size_t at = 0, total = count(y); at < total; at++, advance(index, y)) {
        const struct source row = source_of(index[1], x->dims[1], dims[1], nearest, corners, centres);
        const struct source column = source_of(index[2], x->dims[2], dims[2], nearest, corners, centres);
        double result = 0;
        for (int corner = 0; corner < 4; corner++) {
            const double share = (corner & 2 ? row.share : 1 - row.share) * (corner & 1 ? column.share : 1 - column.share);
            const size_t i = corner & 2 ? row.high : row.low, j = corner & 1 ? column.high : column.low;
            if (share > 0) result += share * stored(x, place(x, index[0], i, j, index[3]));
        }
        put_stored(y, at, result);
    }
    return 0;
}

int move_depth(struct call *call) {
    const struct value *x = call->in;
    struct value *y = call->out;
    REQUIRE(x->rank == 4 && same_quantisation(x, y) && integer(&call->in[1]) > 0);
    const uint32_t block = (uint32_t)integer(&call->in[1]), *d = x->dims;
    const bool to_space = call->code == NN(DEPTH_TO_SPACE);
    if (to_space) {
        REQUIRE(d[3] % block == 0 && d[3] / block % block == 0);
        TRY(allocate(y, 4, (uint32_t[]){d[0], d[1] * block, d[2] * block, d[3] / block / block}));
    } else {
        REQUIRE(d[1] % block == 0 && d[2] % block == 0);
        TRY(allocate(y, 4, (uint32_t[]){d[0], d[1] / block, d[2] / block, d[3] * block * block}));
    }
    const struct value *wide = to_space ? y : x, *deep = to_space ? x : y;
    uint32_t i[4] = {0};
    for (size_t at = 0, total = count(x); at < total; at++, advance(i, wide)) {
        const size_t channel = (i[1] % block * block + i[2] % block) * wide->dims[3] + i[3];
        const size_t other = place(deep, i[0], i[1] / block, i[2] / block, channel);
        put_stored(y, to_space ? at : other, stored(x, to_space ? other : at));
    }
    return 0;
}

int move_batch(struct call *call) {
    const struct value *x = call->in, *blocks = &call->in[1];
    struct value *y = call->out;
    REQUIRE(x->rank == 4 && same_quantisation(x, y) && count(blocks) == 2 && stored(blocks, 0) > 0 && stored(blocks, 1) > 0);
    const uint32_t tall = (uint32_t)stored(blocks, 0), broad = (uint32_t)stored(blocks, 1), *d = x->dims;
    const bool to_space = call->code == NN(BATCH_TO_SPACE_ND);
    uint32_t pads[4] = {0}, i[4] = {0};
    if (to_space) {
        REQUIRE(d[0] % tall == 0 && d[0] / tall % broad == 0);
        TRY(allocate(y, 4, (uint32_t[]){d[0] / tall / broad, d[1] * tall, d[2] * broad, d[3]}));
    } else {
        REQUIRE(count(&call->in[2]) == 4);
        for (size_t at = 0; at < 4; at++) {
            REQUIRE(stored(&call->in[2], at) >= 0);
            pads[at] = (uint32_t)stored(&call->in[2], at);
        }
        const uint32_t height = d[1] + pads[0] + pads[1], width = d[2] + pads[2] + pads[3];
        REQUIRE(height % tall == 0 && width % broad == 0);
        TRY(allocate(y, 4, (uint32_t[]){d[0] * tall * broad, height / tall, width / broad, d[3]}));
        memset(y->data, y->zero_point, byte_size(y));
    }
    const struct value *wide = to_space ? y : x, *stack = to_space ? x : y;
    for (size_t at = 0, total = count(wide); at < total; at++, advance(i, wide)) {
        const uint32_t row = i[1] + pads[0], column = i[2] + pads[2];
        const size_t batch = (row % tall * broad + column % broad) * wide->dims[0] + i[0];
        const size_t other = place(stack, batch, row / tall, column / broad, i[3]);
        put_stored(y, to_space ? at : other, stored(x, to_space ? other : at));
    }
    return 0;
}
