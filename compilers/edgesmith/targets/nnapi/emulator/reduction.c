/* Operations that combine or compare the elements along axes. */
#include "emulator.h"

/* All the vectors along one axis: `total` of them, each of `length` elements that are `step` apart. */
struct lines {
    size_t total, length, step;
};

static struct lines lines_along(const struct value *x, uint32_t axis) {
    const size_t step = extent(x, axis + 1, x->rank);
    return (struct lines){extent(x, 0, axis) * step, x->dims[axis], step};
}

static size_t element(struct lines lines, size_t line, size_t at) {
    return (line / lines.step * lines.length + at) * lines.step + line % lines.step;
}

static double combine(int32_t code, double so_far, double x) {
    switch (code) {
    case NN(REDUCE_PROD): return so_far * x;
    case NN(REDUCE_MAX): case NN(REDUCE_ANY): return x > so_far ? x : so_far;
    case NN(REDUCE_MIN): case NN(REDUCE_ALL): return x < so_far ? x : so_far;
    default: return so_far + x;
    }
}

int reduce(struct call *call) {
    const struct value *x = call->in, *axes = x + 1;
    REQUIRE(axes->rank == 1);
    bool reduced[MAX_RANK] = {0};
    for (size_t at = 0; at < count(axes); at++) {
        uint32_t axis;
        TRY(find_axis((int32_t)stored(axes, at), x->rank, &axis));
        reduced[axis] = true;
    }
    /* Two shapes of x's rank: the places of the results, and the elements that go into one. */
    struct value kept = *x, group = *x;
    uint32_t dims[MAX_RANK], rank = 0, outer[MAX_RANK] = {0}, inner[MAX_RANK] = {0};
    for (uint32_t axis = 0; axis < x->rank; axis++) {
        (reduced[axis] ? &kept : &group)->dims[axis] = 1;
        if (!reduced[axis] || integer(x + 2) > 0) dims[rank++] = kept.dims[axis];
    }
    TRY(allocate_like(call->out, x, rank, dims));
    const size_t members = count(&group);
    for (size_t at = 0, total = count(&kept); at < total; at++, advance(outer, &kept)) {
        double result = 0;
        for (size_t member = 0; member < members; member++, advance(inner, &group)) {
            size_t from = 0;
            for (uint32_t axis = 0; axis < x->rank; axis++) from = from * x->dims[axis] + outer[axis] + inner[axis];
            result = member ? combine(call->code, result, stored(x, from)) : stored(x, from);
        }
        put_stored(call->out, at, call->code == NN(MEAN) ? result / (double)members : result);
    }
    return 0;
}

int find_extreme(struct call *call) {
    const struct value *x = call->in;
    uint32_t along, dims[MAX_RANK] = {1}, rank = 0;
    TRY(find_axis(integer(x + 1), x->rank, &along));
    for (uint32_t axis = 0; axis < x->rank; axis++)
        if (axis != along) dims[rank++] = x->dims[axis];
    TRY(allocate(call->out, rank ? rank : 1, dims));
    const struct lines lines = lines_along(x, along);
    const double sign = call->code == NN(ARGMAX) ? 1 : -1;
    for (size_t line = 0; line < lines.total; line++) {
        size_t best = 0;
        for (size_t at = 1; at < lines.length; at++)
            if (sign * stored(x, element(lines, line, at)) > sign * stored(x, element(lines, line, best))) best = at;
        put_stored(call->out, line, (double)best);
    }
    return 0;
}

struct ranked {
    double value;
    size_t place;
};

/* The greatest first, and of equals the last, as Android's CPU path has them. */
static int compare_ranked(const void *left, const void *right) {
    const struct ranked *a = left, *b = right;
    return a->value != b->value ? (a->value < b->value ? 1 : -1) : (a->place < b->place ? 1 : -1);
}

int top_k(struct call *call) {
    const struct value *x = call->in;
    const struct lines lines = lines_along(x, x->rank - 1);
    const size_t k = (size_t)integer(x + 1);
    REQUIRE(k > 0 && k <= lines.length);
    struct value shape = *x;
    shape.dims[x->rank - 1] = (uint32_t)k;
    TRY(allocate_like(&call->out[0], x, x->rank, shape.dims));
    TRY(allocate(&call->out[1], x->rank, shape.dims));
    struct ranked *ranking = malloc(lines.length * sizeof *ranking);
    CHECK(ranking, OUT_OF_MEMORY);
    for (size_t line = 0; line < lines.total; line++) {
        for (size_t at = 0; at < lines.length; at++) ranking[at] = (struct ranked){stored(x, element(lines, line, at)), at};
        qsort(ranking, lines.length, sizeof *ranking, compare_ranked);
        for (size_t at = 0; at < k; at++) {
            put_stored(&call->out[0], line * k + at, ranking[at].value);
            put_stored(&call->out[1], line * k + at, (double)ranking[at].place);
        }
    }
    free(ranking);
    return 0;
}

static double sum_of_squares(const struct value *x, struct lines lines, size_t line, size_t first, size_t stop) {
    double sum = 0;
    for (size_t at = first; at < stop && at < lines.length; at++) sum += pow(real(x, element(lines, line, at)), 2);
    return sum;
}

static void softmax_line(struct call *call, struct lines lines, size_t line) {
    const struct value *x = call->in;
    const double beta = stored(x + 1, 0);
    double top = -INFINITY, sum = 0;
    for (size_t at = 0; at < lines.length; at++) top = fmax(top, real(x, element(lines, line, at)));
    for (size_t at = 0; at < lines.length; at++) sum += exp(beta * (real(x, element(lines, line, at)) - top));
    for (size_t at = 0; at < lines.length; at++) {
        const size_t place = element(lines, line, at);
        const double power = beta * (real(x, place) - top);
        put_real(call->out, place, call->code == NN(SOFTMAX) ? exp(power) / sum : power - log(sum));
    }
}

static void l2_line(struct call *call, struct lines lines, size_t line) {
    const double norm = fmax(sqrt(sum_of_squares(call->in, lines, line, 0, lines.length)), 1e-6);
    for (size_t at = 0; at < lines.length; at++)
        put_real(call->out, element(lines, line, at), real(call->in, element(lines, line, at)) / norm);
}

static void response_line(struct call *call, struct lines lines, size_t line) {
    const struct value *x = call->in;
    const size_t radius = (size_t)integer(x + 1);
    const double bias = stored(x + 2, 0), alpha = stored(x + 3, 0), beta = stored(x + 4, 0);
    for (size_t at = 0; at < lines.length; at++) {
        const double sum = sum_of_squares(x, lines, line, at > radius ? at - radius : 0, at + radius + 1);
        put_real(call->out, element(lines, line, at), real(x, element(lines, line, at)) / pow(bias + alpha * sum, beta));
    }
}

int normalise(struct call *call) {
    const struct value *x = call->in;
    void (*each_line)(struct call *, struct lines, size_t) = softmax_line;
    uint32_t axis, axis_input = 2;
    if (call->code == NN(L2_NORMALIZATION)) {
        REQUIRE(has_fixed_scale(call->out, 128, 128));
        each_line = l2_line;
        axis_input = 1;
    } else if (call->code == NN(LOCAL_RESPONSE_NORMALIZATION)) {
        REQUIRE(integer(x + 1) >= 0 && stored(x + 2, 0) != 0);
        each_line = response_line;
        axis_input = 5;
    } else {
        REQUIRE(stored(x + 1, 0) > 0 && has_fixed_scale(call->out, 256, 0));
    }
    TRY(find_axis(call->input_count > axis_input ? integer(x + axis_input) : -1, x->rank, &axis));
    TRY(allocate(call->out, x->rank, x->dims));
    const struct lines lines = lines_along(x, axis);
    for (size_t line = 0; line < lines.total; line++) each_line(call, lines, line);
    return 0;
}

int normalise_instances(struct call *call) {
    const struct value *x = call->in;
    REQUIRE(x->rank == 4);
    TRY(allocate(call->out, 4, x->dims));
    const double gamma = stored(x + 1, 0), beta = stored(x + 2, 0), epsilon = stored(x + 3, 0);
    const struct lines planes = {(size_t)x->dims[0] * x->dims[3], extent(x, 1, 3), x->dims[3]};
    for (size_t plane = 0; plane < planes.total; plane++) {
        double mean = 0, variance = 0;
        for (size_t at = 0; at < planes.length; at++) mean += real(x, element(planes, plane, at)) / planes.length;
        for (size_t at = 0; at < planes.length; at++)
            variance += pow(real(x, element(planes, plane, at)) - mean, 2) / planes.length;
        for (size_t at = 0; at < planes.length; at++) {
            const size_t place = element(planes, plane, at);
            put_real(call->out, place, (real(x, place) - mean) * gamma / sqrt(variance + epsilon) + beta);
        }
    }
    return 0;
}
