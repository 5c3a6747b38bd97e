/* Makes runner.c a test firmware for any loadable model.
 *
 * Before the request it reads the network and the weights, each after its size as a word.
 * If the loader refuses them, the exit status is 16 plus the loader's.
 */
#include "es_runtime.h"

enum { NO_ROOM = 15, REFUSED = 16 };

static _Alignas(ES_ALIGNMENT) unsigned char memory[1u << 30];
static size_t used;
static es_model model;
static unsigned char *arena;

static unsigned char *reserve(uint64_t bytes) {
    if (bytes > sizeof memory - used) es_system_call(ES_SYSTEM_EXIT, NO_ROOM, 0, 0);
    unsigned char *const start = memory + used;
    used += ((size_t)bytes + ES_ALIGNMENT - 1) / ES_ALIGNMENT * ES_ALIGNMENT;
    return start;
}

static const void *read_file(uint32_t *bytes) {
    if (!es_platform_read(bytes, sizeof *bytes)) return 0;
    void *const file = reserve(*bytes);
    return es_platform_read(file, *bytes) ? file : 0;
}

static int start_up(void) {
    uint32_t network_bytes, weights_bytes;
    uint64_t input_bytes = 0;
    const void *const network = read_file(&network_bytes), *const weights = read_file(&weights_bytes);
    if (!network || !weights) return BAD_STREAM;
    const es_status status = es_model_load(&model, network, network_bytes, weights, weights_bytes);
    if (status != ES_OK) return REFUSED + status;
    for (uint32_t at = 0; at < model.input_count; at++) input_bytes += model.inputs[at].bytes;
    arena = reserve(model.arena_bytes);
    sample = reserve(input_bytes), sample_bytes = (size_t)input_bytes;
    return 0;
}

static void load(void) {
    const unsigned char *next = sample;
    for (const es_port *port = model.inputs; port < model.inputs + model.input_count; next += port++->bytes)
        __builtin_memcpy(arena + port->offset, next, port->bytes);
}

static int run_all(void) { return es_model_run(&model, arena, model.arena_bytes); }

static void time_steps(void) {
    for (uint32_t step = 0; step < model.step_count; step++) TIMED(es_model_step(&model, arena, model.arena_bytes, step));
}

static void send_outputs(void) {
    for (const es_port *port = model.outputs; port < model.outputs + model.output_count; port++)
        es_platform_write(arena + port->offset, port->bytes);
}

/* A loadable model has no state, and holds nothing to release. */
static void keep_state(void) {}
static void shut_down(void) {}
