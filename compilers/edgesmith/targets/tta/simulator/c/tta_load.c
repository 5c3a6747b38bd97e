/* Reads the description that description.py writes: 64-bit words, in the order in which they are taken here. */
#include <stdlib.h>

#include "tta_internal.h"

#define MAGIC 0x3141545445474445 /* "EDGETTA1" */
#define MANY (1 << 22)

typedef struct {
    tta_sim *sim;
    const uint8_t *at, *end;
    const char **sockets;
    uint32_t socket_count;
} reader;

static _Noreturn void damaged(reader *r) { tta_fail(r->sim, "the machine's description is damaged"); }

static uint64_t word(reader *r) {
    uint64_t value;
    if (r->end - r->at < 8) damaged(r);
    memcpy(&value, r->at, 8);
    r->at += 8;
    return value;
}

static int32_t between(reader *r, int64_t least, int64_t most) {
    int64_t value = (int64_t)word(r);
    if (value < least || value > most) damaged(r);
    return (int32_t)value;
}

static uint32_t up_to(reader *r, uint32_t most) { return (uint32_t)between(r, 0, most); }
static int32_t index_or_none(reader *r, uint32_t count) { return between(r, -1, (int64_t)count - 1); }
static uint32_t index_of(reader *r, uint32_t count) { return (uint32_t)between(r, 0, (int64_t)count - 1); }
static cell *any_cell(reader *r) { return &r->sim->cells[index_of(r, r->sim->cell_count)]; }

static cell *cell_or_none(reader *r) {
    int32_t index = index_or_none(r, r->sim->cell_count);
    return index < 0 ? NULL : &r->sim->cells[index];
}

/* Reads a count, and makes room for so many items. Each takes at least a word of the description. */
static void *items(reader *r, uint32_t *count, size_t bytes) {
    *count = up_to(r, MANY);
    if (*count > (size_t)(r->end - r->at) / 8) damaged(r);
    return tta_allocate(r->sim, *count, bytes);
}

static const char *text(reader *r) {
    uint32_t length = up_to(r, 4096);
    char *copy = tta_allocate(r->sim, length + 8, 1);
    for (uint32_t at = 0; at < length; at += 8) {
        uint64_t letters = word(r);
        memcpy(copy + at, &letters, 8);
    }
    return copy;
}

static void read_storage(reader *r) {
    tta_sim *sim = r->sim;
    sim->spaces = items(r, &sim->space_count, sizeof(space));
    for (space *s = sim->spaces; s < sim->spaces + sim->space_count; s++) {
        s->name = text(r);
        s->bits = up_to(r, MANY);
        s->unit_bytes = s->bits <= 8 ? 1 : s->bits <= 16 ? 2 : s->bits <= 32 ? 4 : 8;
        s->first = word(r);
        s->last = word(r);
        s->ports = up_to(r, MANY);
    }
    sim->cells = items(r, &sim->cell_count, sizeof(cell));
    for (cell *c = sim->cells; c < sim->cells + sim->cell_count; c++) {
        c->name = text(r);
        c->bits = (uint32_t)between(r, 1, TTA_MAX_BITS);
        c->value = tta_allocate(sim, TTA_WORDS(c->bits), 8);
    }
    sim->lagging = items(r, &sim->lagging_count, sizeof(cell *));
    for (uint32_t n = 0; n < sim->lagging_count; n++) sim->lagging[n] = any_cell(r);
    r->sockets = items(r, &r->socket_count, sizeof(char *));
    for (uint32_t n = 0; n < r->socket_count; n++) r->sockets[n] = text(r);
}

static void read_unit(reader *r, unit *u, const tta_kind *const *kinds) {
    tta_sim *sim = r->sim;
    u->index = (uint32_t)(u - sim->units);
    u->shown.sim = sim;
    u->shown.name = text(r);
    const char *kind = text(r);
    u->shown.space = index_or_none(r, sim->space_count);
    uint32_t count;
    int64_t *parameters = items(r, &count, 8);
    for (uint32_t n = 0; n < count; n++) parameters[n] = (int64_t)word(r);
    u->shown.parameters = parameters;
    u->resource_count = up_to(r, 4096);
    u->resources = tta_allocate(sim, (size_t)u->resource_count * TTA_HORIZON, 8);
    for (; kinds && *kinds && !u->kind; kinds++)
        if (!strcmp((*kinds)->name, kind)) u->kind = *kinds;
    if (*kind && !u->kind) tta_fail(sim, "unit %s is of the kind \"%s\", for which no plug-in was given", u->shown.name, kind);
    if (u->kind && u->kind->state_bytes) u->state_bytes = u->kind->state_bytes(parameters);
    u->shown.state = tta_allocate(sim, u->state_bytes, 1);
}

static void read_operation(reader *r, operation *o) {
    tta_sim *sim = r->sim;
    tta_operands *operands = &o->operands;
    o->name = text(r);
    o->unit = &sim->units[index_of(r, sim->unit_count)];
    operands->inputs = up_to(r, TTA_MAX_OPERANDS);
    for (uint32_t n = 0; n < operands->inputs; n++) {
        cell *port = any_cell(r);
        operands->in[n] = (const uint8_t *)port->value;
        operands->in_bits[n] = port->bits;
    }
    operands->outputs = up_to(r, TTA_MAX_OPERANDS);
    for (uint32_t n = 0; n < operands->outputs; n++) {
        output *out = &o->outputs[n];
        out->port = any_cell(r);
        out->latency = (uint32_t)between(r, 1, TTA_HORIZON - 1);
        out->flights = tta_allocate(sim, out->latency, sizeof(result));
        for (uint32_t turn = 0; turn < out->latency; turn++)
            out->flights[turn] = (result){out->port, tta_allocate(sim, TTA_WORDS(out->port->bits), 8), NULL};
        operands->out_bits[n] = out->port->bits;
    }
    o->holds = items(r, &o->hold_count, sizeof(hold));
    for (hold *h = o->holds; h < o->holds + o->hold_count; h++) {
        h->taken = o->unit->resources + (size_t)index_of(r, o->unit->resource_count) * TTA_HORIZON;
        h->start = up_to(r, TTA_HORIZON - 1);
        h->cycles = up_to(r, TTA_HORIZON - h->start);
    }
    const tta_operation *found = o->unit->kind ? o->unit->kind->operations : NULL;
    while (found && found->name && strcmp(found->name, o->name)) found++;
    if (!found || !found->name) found = tta_base_operation(o->name, operands->inputs, operands->outputs);
    if (found) {
        o->run = found->run;
        operands->variant = found->variant;
    }
}

static void read_field(reader *r, field *f) {
    f->bits = up_to(r, 128);
    f->choices = items(r, &f->count, sizeof(choice));
    for (choice *c = f->choices; c < f->choices + f->count; c++) {
        uint32_t most = f->bits < 64 ? f->bits : 64;
        c->kind = up_to(r, CHOICE_BRIDGE);
        c->head_bits = up_to(r, most);
        c->head = word(r);
        c->body_bits = up_to(r, most);
        c->body_at = up_to(r, f->bits - c->body_bits);
        c->body = word(r);
        c->index_bits = up_to(r, most);
        c->is_signed = up_to(r, 1);
        c->terminals = items(r, &c->count, sizeof(terminal));
        for (terminal *t = c->terminals; t < c->terminals + c->count; t++) {
            t->cell = any_cell(r);
            t->socket = r->sockets[index_of(r, r->socket_count)];
            int32_t started = index_or_none(r, r->sim->operation_count);
            t->operation = started < 0 ? NULL : &r->sim->operations[started];
            t->discards = between(r, 0, 1);
        }
    }
}

static void read_slot(reader *r, slot *s, int is_bus) {
    s->name = text(r);
    s->bits = up_to(r, 512);
    if (!is_bus) return;
    s->bus_bits = (uint32_t)between(r, 1, TTA_MAX_BITS);
    s->guard_bits = up_to(r, 32);
    s->guards = items(r, &s->guard_count, sizeof(guard));
    for (guard *g = s->guards; g < s->guards + s->guard_count; g++) {
        g->watched = cell_or_none(r);
        g->delay = up_to(r, 63);
        g->inverted = up_to(r, 1);
    }
    read_field(r, &s->source);
    read_field(r, &s->destination);
    if (s->guard_bits + s->source.bits + s->destination.bits > s->bits) damaged(r);
}

static void read_form(reader *r, form *f) {
    tta_sim *sim = r->sim;
    f->writes = items(r, &f->count, sizeof(long_write));
    if (f->count > sim->slot_count) damaged(r);
    for (long_write *w = f->writes; w < f->writes + f->count; w++) {
        w->registers = any_cell(r);
        w->size = up_to(r, (uint32_t)(sim->cells + sim->cell_count - w->registers));
        w->is_signed = up_to(r, 1);
        w->index_field = index_or_none(r, sim->index_field_count);
        w->slots = items(r, &w->piece_count, 4);
        w->bits = tta_allocate(sim, w->piece_count, 4);
        for (uint32_t n = 0, room = 64; n < w->piece_count; room -= w->bits[n++]) {
            w->slots[n] = index_of(r, sim->slot_count);
            w->bits[n] = up_to(r, room);
            if (w->bits[n] > sim->slots[w->slots[n]].bits) damaged(r);
        }
    }
}

static void read_description(reader *r, const tta_kind *const *kinds) {
    tta_sim *sim = r->sim;
    if (word(r) != MAGIC) damaged(r);
    read_storage(r);
    sim->units = items(r, &sim->unit_count, sizeof(unit));
    for (uint32_t n = 0; n < sim->unit_count; n++) read_unit(r, &sim->units[n], kinds);
    sim->operations = items(r, &sim->operation_count, sizeof(operation));
    for (uint32_t n = 0; n < sim->operation_count; n++) read_operation(r, &sim->operations[n]);
    sim->delay_slots = up_to(r, TTA_HORIZON);
    sim->loop_depth = up_to(r, TTA_MAX_LOOPS);
    sim->return_address = cell_or_none(r);

    sim->slots = items(r, &sim->slot_count, sizeof(slot));
    sim->bus_count = up_to(r, sim->slot_count);
    for (uint32_t n = 0; n < sim->slot_count; n++) read_slot(r, &sim->slots[n], n < sim->bus_count);
    sim->sparse = up_to(r, 1);
    sim->start_bits = up_to(r, 32);
    sim->selector_bits = up_to(r, 32);
    sim->index_bits = items(r, &sim->index_field_count, 4);
    for (uint32_t n = 0; n < sim->index_field_count; n++) sim->index_bits[n] = up_to(r, 32);
    sim->forms = items(r, &sim->form_count, sizeof(form));
    for (uint32_t n = 0; n < sim->form_count; n++) read_form(r, &sim->forms[n]);

    sim->region_count = (uint32_t)between(r, 1, MANY);
    sim->instruction_count = up_to(r, MANY);
    sim->entry = up_to(r, sim->instruction_count);
    sim->exit = up_to(r, sim->instruction_count);
    sim->instructions = tta_allocate(sim, sim->instruction_count, sizeof(instruction));
    for (uint32_t n = 0; n < sim->instruction_count; n++) sim->instructions[n].region = -1;
    for (uint32_t marks = up_to(r, sim->instruction_count); marks; marks--) {
        instruction *marked = &sim->instructions[index_of(r, sim->instruction_count)];
        marked->region = (int)index_of(r, sim->region_count);
    }
}

void *tta_allocate(tta_sim *sim, size_t count, size_t bytes) {
    enum { HEADER = 16 };
    void **block = calloc(1, HEADER + count * bytes);
    if (!block) tta_fail(sim, "the simulator is out of memory");
    *block = sim->allocations;
    sim->allocations = block;
    return (char *)block + HEADER;
}

tta_sim *tta_open(const void *description, size_t description_bytes, const void *program, size_t program_bytes,
                  const tta_kind *const *kinds) {
    tta_sim *const sim = calloc(1, sizeof(tta_sim));
    if (!sim || setjmp(sim->escape)) return sim;
    reader r = {.sim = sim, .at = description, .end = (const uint8_t *)description + description_bytes};
    read_description(&r, kinds);
    tta_decode(sim, program, program_bytes);
    size_t most_moves = 2 * (size_t)sim->slot_count; /* long immediates included */
    sim->staging = tta_allocate(sim, most_moves, TTA_MAX_BITS / 8);
    sim->passed = tta_allocate(sim, most_moves, sizeof(move *));
    sim->triggered = tta_allocate(sim, most_moves, sizeof(operation *));
    sim->region_stride = COUNT_BUSES + sim->bus_count + (size_t)UNIT_COUNTS * sim->unit_count;
    sim->counter_count = sim->region_stride * sim->region_count + sim->instruction_count;
    sim->counters = tta_allocate(sim, sim->counter_count, 8);
    sim->executions = sim->counters + sim->region_stride * sim->region_count;
    tta_reset(sim, 0);
    return sim;
}

void tta_close(tta_sim *sim) {
    if (!sim) return;
    if (sim->trace) fclose(sim->trace);
    for (uint32_t n = 0; sim->spaces && n < sim->space_count; n++) free(sim->spaces[n].bytes);
    for (void **block = sim->allocations, **next; block; block = next) {
        next = *block;
        free(block);
    }
    free(sim->printed);
    free(sim);
}
