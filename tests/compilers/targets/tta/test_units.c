/* Units for the tests: those of OpenASIP's cases, and small ones with state. */
#include "tta_sim.h"

static void copy_through(tta_unit *unit, const tta_operands *o) {
    for (uint32_t n = 0; n < o->outputs; n++) tta_out32(o, (int)n, tta_in32(o, (int)n));
}

static void nothing(tta_unit *unit, const tta_operands *o) {}

static const tta_operation plain_operations[] = {
    {"id", copy_through}, {"ag", nothing}, {"cmul", nothing}, {"cadd", nothing}, {"fgen", nothing}, {0},
};

/* The first parameter is the number of lanes. */
static size_t lane_words(const int64_t *parameters) { return 4 * (size_t)parameters[0]; }

/* Loads a vector, then moves on by the operand. */
static void next(tta_unit *unit, const tta_operands *o) {
    uint32_t *address = unit->state, lanes = (uint32_t)unit->parameters[0];
    memcpy(o->out[0], tta_access(unit, unit->space, *address, lanes), lanes);
    *address += tta_in32(o, 0);
}

static void seek(tta_unit *unit, const tta_operands *o) { *(uint32_t *)unit->state = tta_in32(o, 0); }

static void put(tta_unit *unit, const tta_operands *o) {
    uint32_t *address = unit->state, lanes = (uint32_t)unit->parameters[0];
    memcpy(tta_access(unit, unit->space, *address, lanes), o->in[0], lanes);
    *address += lanes;
}

static void multiply(tta_unit *unit, const tta_operands *o) {
    int32_t *restrict sums = unit->state;
    const int8_t *restrict a = (const int8_t *)o->in[0], *restrict b = (const int8_t *)o->in[1];
    for (int64_t lane = 0, lanes = unit->parameters[0]; lane < lanes; lane++) sums[lane] += a[lane] * b[lane];
    tta_count(unit, (uint64_t)unit->parameters[0]);
}

/* Gives each sum, shifted right by the operand, and clears it. */
static void drain(tta_unit *unit, const tta_operands *o) {
    int32_t *sums = unit->state;
    for (int64_t lane = 0; lane < unit->parameters[0]; lane++) o->out[0][lane] = (uint8_t)(sums[lane] >> tta_in32(o, 0));
    memset(sums, 0, lane_words(unit->parameters));
}

/* Mixes the operand into its state and gives the state, so any change of order shows. */
static void mix(tta_unit *unit, const tta_operands *o) {
    uint32_t *state = unit->state;
    *state = *state * 31 + tta_in32(o, 0);
    tta_out32(o, 0, *state);
    tta_out32(o, 1, ~*state);
}

/* Touches memory in each of the next cycles in which a port is free, so many times. */
static void begin(tta_unit *unit, const tta_operands *o) {
    seek(unit, o);
    tta_wake(unit);
}

static int busy(tta_unit *unit) {
    uint32_t *left = unit->state;
    if (tta_port_free(unit, unit->space)) *tta_access(unit, unit->space, --*left, 1) = 1;
    return *left != 0;
}

static void await(tta_unit *unit, const tta_operands *o) {
    while (*(uint32_t *)unit->state) tta_stall(unit, 1);
}

static void mark(tta_unit *unit, const tta_operands *o) { tta_mark(unit, tta_in32(o, 0)); }

static const tta_operation operations[] = {
    {"next", next}, {"seek", seek}, {"put", put}, {"vmac", multiply}, {"drain", drain}, {"mix", mix},
    {"begin", begin}, {"await", await}, {"mark", mark}, {0},
};

static const tta_kind plain = {"", plain_operations}, stateful = {"stateful", operations, lane_words, busy};
const tta_kind *const tta_kinds[] = {&plain, &stateful, 0};
