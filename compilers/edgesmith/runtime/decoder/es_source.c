#include "es_source.h"

#include <math.h>

/* The `user` of the requests that are made here. */
struct context {
    const struct es_rules *rules;
    const struct es_request *request;
    int32_t vocabulary;
};

static int are_known(struct es_tokens list, int32_t vocabulary) {
    for (int32_t at = 0; at < list.count; at++)
        if (list.tokens[at] < 0 || list.tokens[at] >= vocabulary) return 0;
    return 1;
}

static void suppress(struct es_tokens list, float *logits) {
    for (int32_t at = 0; at < list.count; at++) logits[list.tokens[at]] = -INFINITY;
}

static void keep_likeliest_language(void *user, float *logits, int32_t index) {
    const struct context *const context = user;
    const struct es_tokens languages = context->rules->languages;
    int32_t best = languages.tokens[0];
    for (int32_t at = 1; at < languages.count; at++)
        if (logits[languages.tokens[at]] > logits[best]) best = languages.tokens[at];
    for (int32_t token = 0; token < context->vocabulary; token++)
        if (token != best) logits[token] = -INFINITY;
    (void)index;
}

static void apply_rules(void *user, float *logits, int32_t index) {
    const struct context *const context = user;
    suppress(context->rules->suppressed, logits);
    if (!index) suppress(context->rules->first_suppressed, logits);
    if (context->request->filter) context->request->filter(context->request->user, logits, index);
}

static int pass_token(void *user, int32_t token) {
    const struct es_request *const request = ((const struct context *)user)->request;
    return request->on_token && request->on_token(request->user, token);
}

int es_generate_from(struct es_generator *generator, const void *source, int32_t count, const struct es_rules *rules,
                     const struct es_request *request) {
    const struct es_decoder *const decoder = &generator->decoder;
    struct context context = {rules, request, decoder->vocabulary};
    if (count < 1 || count > decoder->source_capacity || !are_known(rules->languages, decoder->vocabulary) ||
        !are_known(rules->suppressed, decoder->vocabulary) || !are_known(rules->first_suppressed, decoder->vocabulary))
        return ES_BAD_PROMPT;
    decoder->load(decoder, source, count);
    es_generator_reset(generator);

    int32_t done = 0; /* of the prefix */
    for (int32_t at = 1; at < rules->prefix_count && rules->languages.count; at++) {
        if (rules->prefix[at] >= 0) continue;
        const struct es_request detection = {
            .prompt = rules->prefix + done,
            .prompt_count = at - done,
            .max_tokens = 1,
            .filter = keep_likeliest_language,
            .user = &context,
        };
        const int status = es_generate(generator, &detection);
        if (status) return status;
        rules->prefix[at] = generator->pending;
        done = at + 1;
    }
    struct es_request rest = *request;
    rest.prompt = rules->prefix + done;
    rest.prompt_count = rules->prefix_count - done;
    rest.filter = apply_rules;
    rest.on_token = pass_token;
    rest.user = &context;
    return es_generate(generator, &rest);
}
