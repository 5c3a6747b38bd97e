/* The DMA, the reader of configuration records, and the list of all units. */
#include "tta_units.h"

/* ---- dma: a queue of transfers that run one after another ---- */

#define QUEUE 64
#define ROUTE_OUT 4 /* from the image memory; routes 0 to 3 lead into a memory */

typedef struct { int32_t r[DMA_REGISTERS]; uint32_t route; uint64_t end; } transfer;
typedef struct { int32_t r[DMA_REGISTERS]; uint32_t done, queued; transfer queue[QUEUE]; } dma;
TTA_STATE_BYTES(dma)

/* All bytes move in a transfer's last cycle, so that a program which does not wait for it gives wrong answers. */
static void complete(tta_unit *unit, const transfer *t) {
    const int32_t *r = t->r;
    tta_mailbox mailbox = tta_read_mailbox(unit);
    uint32_t region = (uint32_t)r[DMA_REGION];
    int out = t->route == ROUTE_OUT;
    int64_t bytes = r[DMA_BYTES], address = r[DMA_ADDRESS];
    if (region >= REGIONS || (out && region != REGION_ARENA)) tta_fault(unit, "it may not use region %u", region);
    for (int64_t row = 0; row < r[DMA_ROWS]; row++)
        for (int64_t run = 0; run < r[DMA_RUNS]; run++, address += bytes) {
            int64_t offset = r[DMA_OFFSET] + row * r[DMA_ROW_PITCH] + run * r[DMA_RUN_PITCH];
            uint8_t *near = tta_bytes(unit, out ? MEMORY_IMAGE : (int)t->route, address, bytes);
            if (offset < 0 || (uint64_t)(offset + bytes) > mailbox.regions[region].bytes)
                tta_fault(unit, "%lld bytes at %lld are outside region %u", (long long)bytes, (long long)offset, region);
            uint8_t *far = mailbox.regions[region].base + offset;
            memcpy(out ? far : near, out ? near : far, (size_t)bytes);
        }
}

static int dma_tick(tta_unit *unit) {
    dma *s = unit->state;
    while (s->done != s->queued && s->queue[s->done % QUEUE].end <= tta_now(unit))
        complete(unit, &s->queue[s->done++ % QUEUE]);
    return s->done != s->queued;
}

static void hold_until(tta_unit *unit, uint32_t pending) {
    dma *s = unit->state;
    if (s->queued - s->done <= pending) return;
    uint64_t end = s->queue[(s->queued - pending - 1) % QUEUE].end;
    if (end > tta_now(unit)) tta_stall(unit, end - tta_now(unit));
    dma_tick(unit);
}

static void dma_wait(tta_unit *unit, const tta_operands *operands) { hold_until(unit, tta_in32(operands, 0)); }

static void dma_start(tta_unit *unit, const tta_operands *operands) {
    dma *s = unit->state;
    uint32_t route = tta_in32(operands, 0);
    if (route > ROUTE_OUT || s->r[DMA_BYTES] < 1) tta_fault(unit, "%d bytes cannot take route %u", s->r[DMA_BYTES], route);
    hold_until(unit, (uint32_t)tta_parameter(unit, P_QUEUE) - 1);
    uint64_t start = s->done == s->queued ? tta_now(unit) : s->queue[(s->queued - 1) % QUEUE].end;
    transfer *t = &s->queue[s->queued++ % QUEUE];
    memcpy(t->r, s->r, sizeof t->r);
    if (t->r[DMA_RUNS] < 1) t->r[DMA_RUNS] = 1;
    if (t->r[DMA_ROWS] < 1) t->r[DMA_ROWS] = 1;
    uint64_t runs = (uint64_t)t->r[DMA_RUNS] * (uint64_t)t->r[DMA_ROWS], bytes = (uint64_t)t->r[DMA_BYTES];
    uint64_t bandwidth = (uint64_t)tta_parameter(unit, P_BANDWIDTH);
    t->route = route;
    t->end = start + (uint64_t)tta_parameter(unit, P_LATENCY) + runs * ((bytes + bandwidth - 1) / bandwidth);
    s->r[DMA_RUNS] = s->r[DMA_ROWS] = 0;
    tta_count(unit, runs * bytes);
    tta_wake(unit);
}

const tta_kind tta_dma = {"dma", (const tta_operation[]){
    {"dma_set", tta_set, DMA_REGISTERS}, {"dma_start", dma_start, 0}, {"dma_wait", dma_wait, 0}, {0}},
    dma_bytes, dma_tick};

/* ---- config: reads fields of any width, least significant bit first ---- */

#define SLOTS 96

typedef struct { int64_t bit; uint32_t slot, last[SLOTS]; } config;
TTA_STATE_BYTES(config)

static void config_seek(tta_unit *unit, const tta_operands *operands) {
    ((config *)unit->state)->bit = 8 * (int64_t)tta_in32(operands, 0);
}

static uint32_t take(tta_unit *unit, uint32_t bits) {
    config *s = unit->state;
    uint32_t skipped = (uint32_t)(s->bit % 8), bytes = (skipped + bits + 7) / 8;
    if (bits < 1 || bits > 32) tta_fault(unit, "a field cannot have %u bits", bits);
    uint64_t value = 0;
    memcpy(&value, tta_bytes(unit, MEMORY_CONFIG, s->bit / 8, bytes), bytes);
    s->bit += bits;
    return (uint32_t)(value >> skipped & ((UINT64_C(1) << bits) - 1));
}

static void config_bits(tta_unit *unit, const tta_operands *operands) {
    tta_out32(operands, 0, take(unit, tta_in32(operands, 0)));
}

static void config_recall(tta_unit *unit, const tta_operands *operands) {
    ((config *)unit->state)->slot = tta_in32(operands, 0);
}

static void config_field(tta_unit *unit, const tta_operands *operands) {
    config *s = unit->state;
    if (s->slot >= SLOTS) tta_fault(unit, "it has no slot %u", s->slot);
    if (take(unit, 1)) {
        uint32_t bits = tta_in32(operands, 0), value = take(unit, bits);
        uint32_t sign = operands->variant ? UINT32_C(1) << (bits - 1) : 0;
        s->last[s->slot] = (value ^ sign) - sign;
    }
    tta_out32(operands, 0, s->last[s->slot++]);
}

static void config_mark(tta_unit *unit, const tta_operands *operands) { tta_mark(unit, tta_in32(operands, 0)); }

const tta_kind tta_config = {"config", (const tta_operation[]){
    {"config_seek", config_seek, 0}, {"config_bits", config_bits, 0}, {"config_recall", config_recall, 0},
    {"config_field", config_field, 0}, {"config_signed", config_field, 1}, {"config_mark", config_mark, 0}, {0}},
    config_bytes, 0};

const tta_kind *const tta_kinds[] = {
    &tta_alu, &tta_image, &tta_weights, &tta_bias, &tta_mac, &tta_pool, &tta_requant, &tta_table, &tta_store,
    &tta_dma, &tta_config, 0};
