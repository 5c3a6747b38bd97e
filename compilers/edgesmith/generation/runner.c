/* The program behind `edgesmith generate`. It needs only what generate.c does, so it suits bundles of any version.
 *
 * It reads a `struct job`, the stop tokens and the prompt. It writes a `struct event` as the prompt starts, and one for
 * each token. Its exit status is that of es_generate.
 */
#include "es_platform.h"

#include "generate_model.h"

struct job {
    uint64_t seed;
    struct es_sampling sampling;
    int32_t max_tokens, stop_count, prompt_count, unused;
};

struct event {
    uint64_t time; /* by the platform's first counter */
    int64_t token;
};

enum { BAD_STREAM = 3, STARTED = -1, MOST_STOP_TOKENS = 256 };

static int send(void *user, int32_t token) {
    es_counter now[ES_COUNTERS];
    es_platform_count(now);
    const struct event event = {now[0], token};
    es_platform_write(&event, sizeof event);
    (void)user;
    return 0;
}

/* One token takes the page faults of the weights, and has a driver compile its kernels. */
static int warm_up(struct es_generator *generator, const int32_t *token) {
    const struct es_request request = {.prompt = token, .prompt_count = 1, .max_tokens = 1};
    const int status = es_generate(generator, &request);
    es_generator_reset(generator);
    return status == ES_NO_TOKEN ? 0 : status;
}

int main(void) {
    static int32_t stop[MOST_STOP_TOKENS], prompt[CAPACITY];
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
    if (!status && ES_WARM_UP) status = warm_up(&generator, prompt);
    if (status) return status;
    const struct es_request request = {
        .prompt = prompt,
        .prompt_count = job.prompt_count,
        .max_tokens = job.max_tokens,
        .stop = stop,
        .stop_count = job.stop_count,
        .sampling = job.sampling,
        .on_token = send,
    };
    generator.random = job.seed;
    send(0, STARTED);
    status = es_generate(&generator, &request);
    close_generator();
    return status;
}
