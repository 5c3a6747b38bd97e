/* The program behind `edgesmith run`. It is the same in every bundle. All numbers are little-endian.
 *
 * It reads a `struct request`, the state if that says so, and then each sample's inputs in order.
 * If there are timed runs, it writes the count of counters (32 bits) and readings of them (64 bits each):
 * `step_runs` of an empty interval, `runs` of a whole run, and `step_runs` of every step in turn.
 * Then it writes each sample's outputs, and the last state. Its exit status is that of the call that failed.
 *
 * Where the network has ranges, a sample starts with its length in bytes and the sizes to set, and each input and
 * output with its true shape, all of 32 bits. Only the true elements follow.
 */
#include "es_platform.h"

struct request {
    uint32_t samples, runs, step_runs, consecutive, has_state;
};

enum { BAD_STREAM = 3 };

/* Copies of the state and of one sample's inputs, since a run may overwrite the network's own. */
static unsigned char *state, *sample;
static size_t state_bytes, sample_bytes;
/* How long to run before timing starts, by the first counter. There is at least one such run. */
static es_counter warm_up;

/* Writes one reading. */
#define TIMED(statement)                                                                           \
    do {                                                                                           \
        es_counter before[ES_COUNTERS], after[ES_COUNTERS];                                        \
        uint64_t taken[ES_COUNTERS];                                                               \
        es_platform_count(before);                                                                 \
        statement;                                                                                 \
        es_platform_count(after);                                                                  \
        for (int at = 0; at < ES_COUNTERS; at++) taken[at] = (es_counter)(after[at] - before[at]); \
        es_platform_write(taken, sizeof taken);                                                    \
    } while (0)

/* runner_model.h defines these over the bundle's C interface. Those with a result give 0 or an exit status. */
static int start_up(void);      /* before the request is read: sets the variables above and the initial state */
static void load(void);         /* `state` and `sample` go into the network */
static int run_all(void);
static void time_steps(void);   /* a run that writes one reading for each step */
static void send_outputs(void);
static void keep_state(void);   /* the network's state goes into `state` */
static void shut_down(void);    /* what it writes is the trace, which only the bundle's target reads */

#include "runner_model.h"

static void time_sample(const struct request *request) {
    const uint32_t counters = ES_COUNTERS;
    if (ES_WARM_UP) {
        es_counter start[ES_COUNTERS], now[ES_COUNTERS];
        load();
        run_all();
        es_platform_count(start);
        for (now[0] = start[0]; request->runs > 1 && now[0] - start[0] < warm_up; es_platform_count(now)) {
            load();
            run_all();
        }
    }
    es_platform_write(&counters, sizeof counters);
    for (uint32_t run = 0; run < request->step_runs; run++) TIMED((void)0);
    for (uint32_t run = 0; run < request->runs; run++) {
        load();
        TIMED(run_all());
    }
    for (uint32_t run = 0; run < request->step_runs; run++) {
        load();
        time_steps();
    }
}

int main(void) {
    struct request request;
    es_platform_open();
    int status = start_up();
    if (status) return status;
    keep_state();
    if (!es_platform_read(&request, sizeof request)) return BAD_STREAM;
    if (request.has_state && !es_platform_read(state, state_bytes)) return BAD_STREAM;
    for (uint32_t at = 0; at < request.samples; at++) {
        uint32_t bytes = (uint32_t)sample_bytes;
#ifdef ES_SIZED_SAMPLES
        if (!es_platform_read(&bytes, sizeof bytes) || bytes > sample_bytes) return BAD_STREAM;
#endif
        if (!es_platform_read(sample, bytes)) return BAD_STREAM;
        if (at == 0 && request.runs) time_sample(&request);
        load();
        if ((status = run_all())) return status;
        send_outputs();
        if (request.consecutive || at + 1 == request.samples) keep_state();
    }
    es_platform_write(state, state_bytes);
    shut_down();
    return 0;
}
