/* The program behind `edgesmith generate`. It needs only what generate.c does, so it suits bundles of any version.
 *
 * It reads a `struct job`, the stop tokens and the prompt. It writes a `struct event` as the prompt starts, and one for
 * each token. Its exit status is that of es_generate.
 *
 * For a model with an encoder, the prompt is the decoder's prefix, and the source follows it. Each window of that starts
 * with an event.
 */
#include "es_platform.h"

#include "generate_model.h"

struct job {
    uint64_t seed;
    struct es_sampling sampling;
    int32_t max_tokens, stop_count, prompt_count, source_count;
};

struct event {
    uint64_t time; /* by the platform's first counter */
    int32_t token;
    int32_t language; /* the prompt's second token, once it is detected */
};

enum { BAD_STREAM = 3, STARTED = -1, MOST_STOP_TOKENS = 256 };

static int32_t prompt[CAPACITY + 1], sent;

static int send(void *user, int32_t token) {
    es_counter now[ES_COUNTERS];
    es_platform_count(now);
    const struct event event = {now[0], token, prompt[1]};
    es_platform_write(&event, sizeof event);
    sent += token >= 0;
    (void)user;
    return 0;
}

#ifdef SOURCE_CAPACITY
/* A full cache ends only its window. There is no warming up, which would run the encoder twice. */
static int generate(struct es_generator *generator, struct es_request *request, const struct job *job) {
    static int32_t window[SOURCE_CAPACITY]; /* tokens, or the bits of floats */
    const struct es_rules rules = RULES(prompt, job->prompt_count);
    int outcome = 0;
    for (int32_t left = job->source_count; left && (!job->max_tokens || sent < job->max_tokens);) {
        const int32_t count = left < SOURCE_CAPACITY ? left : SOURCE_CAPACITY;
        if (!es_platform_read(window, count * sizeof *window)) return BAD_STREAM;
        left -= count;
        request->max_tokens = job->max_tokens ? job->max_tokens - sent : 0;
        send(0, STARTED);
        const int status = es_generate_from(generator, window, count, &rules, request);
        if (status && status != ES_CACHE_FULL) return status;
        outcome |= status;
    }
    return outcome;
}
#else
/* One token takes the page faults of the weights, and has a driver compile its kernels. */
static int warm_up(struct es_generator *generator, const int32_t *token) {
    const struct es_request request = {.prompt = token, .prompt_count = 1, .max_tokens = 1};
    const int status = es_generate(generator, &request);
    es_generator_reset(generator);
    return status == ES_NO_TOKEN ? 0 : status;
}

static int generate(struct es_generator *generator, struct es_request *request, const struct job *job) {
    const int status = ES_WARM_UP ? warm_up(generator, prompt) : 0;
    if (status) return status;
    (void)job;
    send(0, STARTED);
    return es_generate(generator, request);
}
#endif

int main(void) {
    static int32_t stop[MOST_STOP_TOKENS];
    struct es_generator generator;
    struct job job;
    es_platform_open();
#ifdef _IONBF
    setvbuf(stdout, 0, _IONBF, 0);
#endif
    if (!es_platform_read(&job, sizeof job) || job.stop_count > MOST_STOP_TOKENS || job.prompt_count > CAPACITY ||
        !es_platform_read(stop, job.stop_count * sizeof *stop) ||
        !es_platform_read(prompt, job.prompt_count * sizeof *prompt))
        return BAD_STREAM;
    int status = open_generator(&generator);
    if (status) return status;
    struct es_request request = {
        .prompt = prompt,
        .prompt_count = job.prompt_count,
        .max_tokens = job.max_tokens,
        .stop = stop,
        .stop_count = job.stop_count,
        .sampling = job.sampling,
        .on_token = send,
    };
    generator.random = job.seed;
    status = generate(&generator, &request, &job);
    close_generator();
    return status;
}
