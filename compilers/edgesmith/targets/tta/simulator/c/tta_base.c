/* OpenASIP's base operations, on 32 bits. */
#include <stdlib.h>

#include "tta_internal.h"

#define MOST_PRINTED (1 << 24)

#define FORMULAS(X)                                                  \
    X(add, 2, a + b)                                                 \
    X(sub, 2, a - b)                                                 \
    X(mul, 2, a * b)                                                 \
    X(mulhi, 2, (uint64_t)((int64_t)sa * sb) >> 32)                  \
    X(mulhiu, 2, (uint64_t)a * b >> 32)                              \
    X(mac, 3, a + b * c)                                             \
    X(shl, 2, b < 32 ? a << b : 0)                                   \
    X(shr, 2, b <= 32 ? (int64_t)sa >> b : 0)                        \
    X(shru, 2, b < 32 ? a >> b : 0)                                  \
    X(eq, 2, a == b)                                                 \
    X(ne, 2, a != b)                                                 \
    X(gt, 2, sa > sb)                                                \
    X(ge, 2, sa >= sb)                                               \
    X(lt, 2, sa < sb)                                                \
    X(le, 2, sa <= sb)                                               \
    X(gtu, 2, a > b)                                                 \
    X(geu, 2, a >= b)                                                \
    X(ltu, 2, a < b)                                                 \
    X(leu, 2, a <= b)                                                \
    X(min, 2, sa < sb ? a : b)                                       \
    X(max, 2, sa > sb ? a : b)                                       \
    X(minu, 2, a < b ? a : b)                                        \
    X(maxu, 2, a > b ? a : b)                                        \
    X(and, 2, a & b)                                                 \
    X(ior, 2, a | b)                                                 \
    X(xor, 2, a ^ b)                                                 \
    X(neg, 1, 0 - a)                                                 \
    X(abs, 1, sa < 0 ? 0 - a : a)                                    \
    X(sxqw, 1, (int8_t)a)                                            \
    X(sxhw, 1, (int16_t)a)                                           \
    X(select, 3, c & 1 ? a : b)                                      \
    X(addf, 2, bits_of(real(a) + real(b)))                           \
    X(subf, 2, bits_of(real(a) - real(b)))                           \
    X(mulf, 2, bits_of(real(a) * real(b)))                           \
    X(divf, 2, bits_of(real(a) / real(b)))

typedef union {
    uint32_t bits;
    float real;
} either;

static float real(uint32_t bits) { return (either){.bits = bits}.real; }
static uint32_t bits_of(float value) { return (either){.real = value}.bits; }

#define DEFINE(name, inputs, formula)                                                                             \
    static void run_##name(tta_unit *shown, const tta_operands *o) {                                              \
        const uint32_t a = tta_in32(o, 0), b = inputs > 1 ? tta_in32(o, 1) : 0, c = inputs > 2 ? tta_in32(o, 2) : 0; \
        const int32_t sa = (int32_t)a, sb = (int32_t)b;                                                           \
        (void)shown, (void)c, (void)sa, (void)sb;                                                                 \
        tta_out32(o, 0, (uint32_t)(formula));                                                                     \
    }
FORMULAS(DEFINE)

/* The variant of a load or store: its addressable units, and these flags. */
enum { UNITS = 7, BIG = 8, SIGNED = 16 };

static uint8_t *locate(tta_unit *shown, const tta_operands *o) {
    uint32_t address = tta_in32(o, 0), units = (uint32_t)o->variant & UNITS;
    if (address % units) tta_fault(shown, "bad address: %u is not a multiple of %u", address, units);
    return tta_access(shown, shown->space, address, units);
}

static void load(tta_unit *shown, const tta_operands *o) {
    const uint8_t *at = locate(shown, o);
    const space *s = &shown->sim->spaces[shown->space];
    uint32_t units = (uint32_t)o->variant & UNITS, bits = units * s->bits;
    uint64_t value = 0;
    for (uint32_t n = 0; n < units && n * s->bits < 32; n++) {
        uint64_t piece = 0;
        memcpy(&piece, at + (o->variant & BIG ? units - 1 - n : n) * s->unit_bytes, s->unit_bytes);
        value |= piece << n * s->bits;
    }
    if (o->variant & SIGNED && bits && bits < 32 && value >> (bits - 1) & 1) value |= ~tta_low_bits(bits);
    tta_out32(o, 0, (uint32_t)value);
}

static void store(tta_unit *shown, const tta_operands *o) {
    uint8_t *at = locate(shown, o);
    const space *s = &shown->sim->spaces[shown->space];
    uint32_t units = (uint32_t)o->variant & UNITS;
    for (uint32_t n = 0; n < units; n++) {
        uint64_t piece = n * s->bits < 32 ? tta_in32(o, 1) >> n * s->bits & tta_low_bits(s->bits) : 0;
        memcpy(at + (o->variant & BIG ? units - 1 - n : n) * s->unit_bytes, &piece, s->unit_bytes);
    }
}

static void branch(tta_unit *shown, const tta_operands *o) { tta_transfer(shown, (uint32_t)o->variant, tta_in32(o, 0), 0); }

static void open_loop(tta_unit *shown, const tta_operands *o) {
    uint32_t count = tta_in32(o, 0), length = tta_in32(o, 1);
    if (!count || !length) tta_fault(shown, "hwloop was given a %s of 0", count ? "length" : "count");
    tta_transfer(shown, TRANSFER_LOOP, length, count);
}

static void print(tta_unit *shown, const tta_operands *o) {
    tta_sim *sim = shown->sim;
    if (sim->printed_bytes == sim->printed_room) {
        size_t room = sim->printed_room ? 2 * sim->printed_room : 256;
        char *larger = room <= MOST_PRINTED ? realloc(sim->printed, room) : NULL;
        if (!larger) tta_fault(shown, "the program prints more than %d bytes", MOST_PRINTED);
        sim->printed = larger;
        sim->printed_room = room;
    }
    sim->printed[sim->printed_bytes++] = (char)o->in[0][0];
}

#define LIST(name, inputs, formula) {{#name, run_##name, 0}, inputs, 1},

static const struct {
    tta_operation operation;
    uint32_t inputs, outputs;
} BASE[] = {
    FORMULAS(LIST)
    {{"ldq", load, 1 | BIG | SIGNED}, 1, 1}, {{"ldh", load, 2 | BIG | SIGNED}, 1, 1}, {{"ldw", load, 4 | BIG | SIGNED}, 1, 1},
    {{"ldqu", load, 1 | BIG}, 1, 1},         {{"ldhu", load, 2 | BIG}, 1, 1},
    {{"stq", store, 1 | BIG}, 2, 0},         {{"sth", store, 2 | BIG}, 2, 0},         {{"stw", store, 4 | BIG}, 2, 0},
    {{"ld8", load, 1 | SIGNED}, 1, 1},       {{"ld16", load, 2 | SIGNED}, 1, 1},      {{"ld32", load, 4 | SIGNED}, 1, 1},
    {{"ldu8", load, 1}, 1, 1},               {{"ldu16", load, 2}, 1, 1},
    {{"st8", store, 1}, 2, 0},               {{"st16", store, 2}, 2, 0},              {{"st32", store, 4}, 2, 0},
    {{"jump", branch, TRANSFER_JUMP}, 1, 0}, {{"call", branch, TRANSFER_CALL}, 1, 0}, {{"hwloop", open_loop, 0}, 2, 0},
    {{"stdout", print, 0}, 1, 0},
};

const tta_operation *tta_base_operation(const char *name, uint32_t inputs, uint32_t outputs) {
    for (size_t n = 0; n < sizeof BASE / sizeof *BASE; n++)
        if (!strcmp(BASE[n].operation.name, name) && BASE[n].inputs == inputs && BASE[n].outputs == outputs)
            return &BASE[n].operation;
    return NULL;
}
