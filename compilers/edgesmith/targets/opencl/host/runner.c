/* The program behind `edgesmith run`: runner FOLDER DEVICE CACHE RUNS. ES_MODEL names the model's table.
 *
 * It reads a `struct request`, the state if that says so, and each sample's inputs. It writes each sample's
 * outputs and the last state. With RUNS, it also times the first sample, into FOLDER/times.json.
 * Its exit status is an es_status.
 */
#define _POSIX_C_SOURCE 200809L
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "es_opencl.h"

extern const struct es_model ES_MODEL;

struct request {
    uint32_t samples, unused[2], consecutive, has_state;
};

enum { BAD_STREAM = 3, MAX_EVENT_RUNS = 50 };
/* A GPU takes about this long to reach its full clock. */
static const double WARM_UP_SECONDS = 0.03;

static struct es_session session;
static unsigned char *state, *sample;

static void check(int status) {
    if (!status) return;
    fputs(session.error, stderr);
    exit(status);
}

static void *allocate(size_t bytes) {
    void *memory = malloc(bytes + 1);
    if (!memory) exit(ES_FAILED);
    return memory;
}

static void receive(void *data, size_t bytes) {
    if (fread(data, 1, bytes, stdin) != bytes) exit(BAD_STREAM);
}

static void send(struct es_span span) {
    void *data = allocate(span.bytes);
    check(es_read(&session, span, data));
    fwrite(data, 1, span.bytes, stdout);
    free(data);
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void load(void) {
    const unsigned char *next = sample;
    check(es_write(&session, (struct es_span){0, ES_MODEL.state_bytes}, state));
    for (int at = 0; at < ES_MODEL.input_count; next += ES_MODEL.inputs[at++].bytes)
        check(es_write(&session, ES_MODEL.inputs[at], next));
}

/* What it takes to hand over the inputs and get the outputs: copies, or with SVM only turns at using them. */
static double transfer_seconds(unsigned char *outputs) {
    const double start = seconds();
    const unsigned char *next = sample;
    for (int at = 0; at < ES_MODEL.input_count + ES_MODEL.output_count; at++) {
        const int output = at - ES_MODEL.input_count;
        const struct es_span span = output < 0 ? ES_MODEL.inputs[at] : ES_MODEL.outputs[output];
        if (ES_MODEL.features & ES_SVM) {
            void *place;
            check(es_map(&session, span, &place));
            check(es_unmap(&session, span, place));
        } else if (output < 0) {
            check(es_write(&session, span, next));
            next += span.bytes;
        } else {
            check(es_read(&session, span, outputs));
        }
    }
    return seconds() - start;
}

static void time_sample(const char *folder, int runs) {
    char path[4096];
    snprintf(path, sizeof path, "%s/times.json", folder);
    FILE *file = fopen(path, "w");
    if (!file) exit(ES_BAD_FILE);
    load();
    check(es_run(&session));
    for (const double start = seconds(); runs > 1 && seconds() - start < WARM_UP_SECONDS;) {
        load();
        check(es_run(&session));
    }
    fprintf(file, "{\"cached\": %d, \"native\": %u, \"seconds\": [", session.used_cache, session.layer.native);
    for (int run = 0; run < runs; run++) {
        load();
        const double start = seconds();
        check(es_run(&session));
        fprintf(file, "%s%.9f", run ? "," : "", seconds() - start);
    }
    unsigned char *outputs = allocate(ES_MODEL.arena_bytes);
    double transfers[MAX_EVENT_RUNS];
    cl_ulong(*times)[2] = allocate(ES_MODEL.launch_count * sizeof *times);
    fputs("], \"events\": [", file);
    for (int run = 0; run < runs && run < MAX_EVENT_RUNS; run++) {
        load();
        check(es_run_timed(&session, times));
        transfers[run] = transfer_seconds(outputs);
        fputs(run ? ",\n[" : "\n[", file);
        for (int at = 0; at < ES_MODEL.launch_count; at++)
            fprintf(file, "%s[%lld,%lld]", at ? "," : "", (long long)(times[at][0] - times[0][0]),
                    (long long)(times[at][1] - times[0][0]));
        fputs("]", file);
    }
    fputs("], \"transfers\": [", file);
    for (int run = 0; run < runs && run < MAX_EVENT_RUNS; run++) fprintf(file, "%s%.9f", run ? "," : "", transfers[run]);
    fputs("]}\n", file);
    free(outputs);
    fclose(file);
    free(times);
}

int main(int count, char **arguments) {
    if (count != 5) return BAD_STREAM;
    /* Otherwise PoCL compiles each kernel twice: for the cached binary, and again at its first launch. */
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);
    const struct es_options options = {arguments[1], arguments[2], *arguments[3] ? arguments[3] : NULL};
    const struct es_span all_state = {0, ES_MODEL.state_bytes};
    struct request request;
    size_t sample_bytes = 0;
    for (int at = 0; at < ES_MODEL.input_count; at++) sample_bytes += ES_MODEL.inputs[at].bytes;
    state = allocate(all_state.bytes);
    sample = allocate(sample_bytes);
    receive(&request, sizeof request);
    check(es_open(&session, &ES_MODEL, &options));
    if (request.has_state) receive(state, all_state.bytes);
    else check(es_read(&session, all_state, state));
    for (uint32_t at = 0; at < request.samples; at++) {
        receive(sample, sample_bytes);
        if (at == 0 && atoi(arguments[4])) time_sample(options.folder, atoi(arguments[4]));
        load();
        check(es_run(&session));
        for (int output = 0; output < ES_MODEL.output_count; output++) send(ES_MODEL.outputs[output]);
        if (request.consecutive) check(es_read(&session, all_state, state));
    }
    send(all_state);
    es_close(&session);
    return ES_OK;
}
