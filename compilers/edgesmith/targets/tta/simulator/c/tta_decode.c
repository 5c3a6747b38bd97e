/* Decodes the whole binary once, into moves between addresses of the host. */
#include "tta_internal.h"

#define ABSENT SIZE_MAX

typedef struct {
    tta_sim *sim;
    const uint8_t *bytes;
    size_t bits, at; /* bit 0 is the top bit of the first byte */
    uint32_t address;
    size_t *slot_ends;
    uint64_t *indices;
    move *moves;
} decoder;

static _Noreturn void invalid(decoder *d, const char *what, const char *where) {
    tta_fail(d->sim, "instruction %u has %s on %s", d->address, what, where);
}

static size_t skip(decoder *d, uint32_t bits) {
    if (d->bits - d->at < bits) tta_fail(d->sim, "the program ends inside instruction %u", d->address);
    return d->at += bits;
}

/* The bits that end just before `end`. */
static uint64_t before(const decoder *d, size_t end, uint32_t bits) {
    uint64_t value = 0;
    for (size_t at = end - bits; at < end; at++) value = value << 1 | (d->bytes[at / 8] >> (7 - at % 8) & 1);
    return value;
}

static uint64_t take(decoder *d, uint32_t bits) { return before(d, skip(d, bits), bits); }

static const choice *choose(decoder *d, const slot *s, const field *f, size_t end, uint64_t *index) {
    for (const choice *c = f->choices; c < f->choices + f->count; c++) {
        if (before(d, end - f->bits + c->head_bits, c->head_bits) != c->head) continue;
        if (before(d, end - c->body_at, c->body_bits) != c->body) continue;
        *index = before(d, end, c->index_bits);
        if (c->kind == CHOICE_BRIDGE) invalid(d, "a move over a bridge, which is not simulated,", s->name);
        if (c->kind != CHOICE_TERMINALS || *index < c->count) return c;
    }
    invalid(d, "a code that means nothing", s->name);
}

static const uint64_t *extended(tta_sim *sim, uint64_t value, uint32_t bits, int is_signed, uint32_t to_bits) {
    uint32_t words = TTA_WORDS(to_bits);
    uint64_t *wide = tta_allocate(sim, words, 8);
    int negative = is_signed && bits && value >> (bits - 1) & 1;
    memset(wide, negative ? 0xff : 0, (size_t)words * 8);
    wide[0] = negative ? value | ~tta_low_bits(bits) : value;
    wide[words - 1] &= tta_top_mask(to_bits);
    return wide;
}

static void aim(move *m, const cell *to) {
    uint32_t bits = m->from_bits < to->bits ? m->from_bits : to->bits;
    m->to = to->value;
    m->words = TTA_WORDS(bits);
    m->zeros = TTA_WORDS(to->bits) - m->words;
    m->top_mask = tta_top_mask(bits);
}

/* Returns 0 for an empty slot. */
static int decode_move(decoder *d, uint32_t bus, move *m) {
    const slot *s = &d->sim->slots[bus];
    size_t end = d->slot_ends[bus];
    *m = (move){.bus = (int)bus, .from_bits = s->bus_bits};
    if (s->guard_count) {
        uint64_t code = before(d, end - s->destination.bits - s->source.bits, s->guard_bits);
        if (code >= s->guard_count) invalid(d, "a guard that means nothing", s->name);
        if (s->guards[code].watched) m->guard = &s->guards[code];
        else if (s->guards[code].inverted) return 0;
    }
    uint64_t from_index, to_index;
    const choice *to = choose(d, s, &s->destination, end, &to_index);
    if (to->kind != CHOICE_TERMINALS) return 0;
    const choice *from = choose(d, s, &s->source, end - s->destination.bits, &from_index);
    if (from->kind == CHOICE_EMPTY) invalid(d, "a bus conflict: a destination that no source drives", s->name);
    if (from->kind == CHOICE_IMMEDIATE) {
        m->from = extended(d->sim, from_index, from->index_bits, (int)from->is_signed, s->bus_bits);
    } else {
        m->source = &from->terminals[from_index];
        m->from = m->source->cell->value;
        if (m->source->cell->bits < m->from_bits) m->from_bits = m->source->cell->bits;
    }
    m->destination = &to->terminals[to_index];
    m->operation = m->destination->operation;
    aim(m, m->destination->cell);
    if (m->destination->discards) m->to = tta_allocate(d->sim, m->words + m->zeros, 8);
    return 1;
}

static move decode_long_immediate(decoder *d, const long_write *w) {
    uint64_t value = 0, index = w->index_field < 0 ? 0 : d->indices[w->index_field];
    uint32_t bits = 0;
    for (uint32_t n = 0; n < w->piece_count; n++) {
        size_t end = d->slot_ends[w->slots[n]];
        if (end == ABSENT) invalid(d, "a bus conflict: no bits for a long immediate", d->sim->slots[w->slots[n]].name);
        value = (w->bits[n] < 64 ? value << w->bits[n] : 0) | before(d, end, w->bits[n]);
        bits += w->bits[n];
        d->slot_ends[w->slots[n]] = ABSENT;
    }
    if (index >= w->size) invalid(d, "a long immediate past the last register", w->registers->name);
    const cell *to = &w->registers[index];
    move m = {.bus = -1, .from_bits = to->bits, .from = extended(d->sim, value, bits, (int)w->is_signed, to->bits)};
    aim(&m, to);
    return m;
}

static int interact(const move *a, const move *b) {
    if (a->to == b->from || b->to == a->from || a->to == b->to) return 1;
    if (a->destination && b->destination && a->destination->socket == b->destination->socket) return 1;
    return a->source && b->source && a->source->socket == b->source->socket && a->from != b->from;
}

static void decode_instruction(decoder *d, instruction *out) {
    tta_sim *sim = d->sim;
    uint64_t selector = take(d, sim->selector_bits);
    if (selector >= sim->form_count) invalid(d, "a template that means nothing", "its selector");
    for (uint32_t n = sim->index_field_count; n--;) d->indices[n] = take(d, sim->index_bits[n]);
    /* From the top: the buses from last to first, then the immediate slots from last to first. */
    size_t mask_at = sim->sparse ? skip(d, sim->slot_count) - sim->slot_count : 0;
    for (uint32_t n = 0; n < sim->slot_count; n++) {
        uint32_t at = n < sim->bus_count ? sim->bus_count - 1 - n : sim->slot_count - 1 - (n - sim->bus_count);
        int present = !sim->sparse || before(d, mask_at + n + 1, 1);
        d->slot_ends[at] = present ? skip(d, sim->slots[at].bits) : ABSENT;
    }
    uint32_t count = 0;
    const form *f = &sim->forms[selector];
    for (uint32_t n = 0; n < f->count; n++) d->moves[count++] = decode_long_immediate(d, &f->writes[n]);
    for (uint32_t bus = 0; bus < sim->bus_count; bus++)
        if (d->slot_ends[bus] != ABSENT) count += (uint32_t)decode_move(d, bus, &d->moves[count]);

    /* Operations with results go first, so that a load does not see a store of its own cycle. */
    out->moves = tta_allocate(sim, count, sizeof(move));
    for (int late = 0; late < 2; late++)
        for (const move *m = d->moves; m < d->moves + count; m++)
            if (late == (m->operation && !m->operation->operands.outputs)) out->moves[out->count++] = *m;
    for (uint32_t a = 0; a < count; a++) {
        out->careful |= out->moves[a].guard != NULL;
        for (uint32_t b = 0; b < a; b++) out->careful |= interact(&out->moves[a], &out->moves[b]);
    }
}

void tta_decode(tta_sim *sim, const uint8_t *program, size_t bytes) {
    decoder d = {.sim = sim, .bytes = program, .bits = bytes * 8};
    d.slot_ends = tta_allocate(sim, sim->slot_count, sizeof(size_t));
    d.indices = tta_allocate(sim, sim->index_field_count, 8);
    d.moves = tta_allocate(sim, 2 * (size_t)sim->slot_count, sizeof(move));
    for (uint32_t n = 0; n < sim->instruction_count; n++) skip(&d, sim->start_bits);
    for (size_t first = d.at; d.address < sim->instruction_count; d.address++) {
        if (sim->sparse) {
            d.at = first;
            skip(&d, (uint32_t)before(&d, (d.address + (size_t)1) * sim->start_bits, sim->start_bits));
        }
        decode_instruction(&d, &sim->instructions[d.address]);
    }
}
