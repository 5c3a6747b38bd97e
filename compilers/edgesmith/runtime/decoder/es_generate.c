#include "es_generate.h"

static int32_t least(int32_t a, int32_t b) { return a < b ? a : b; }

static void mark_seen(struct es_generator *generator, int32_t token) {
    generator->seen[token / 32] |= (uint32_t)1 << token % 32;
}

void es_generator_reset(struct es_generator *generator) {
    for (int32_t at = 0; at < ES_TOKEN_SET_WORDS(generator->decoder.vocabulary); at++) generator->seen[at] = 0;
    generator->cached = 0;
    generator->pending = -1;
}

int32_t es_generator_room(const struct es_generator *generator) {
    const int32_t used = generator->cached + (generator->pending >= 0);
    return used > generator->decoder.most_past ? 0 : generator->decoder.capacity - used;
}

/* The tokens must fit. A chunk ends at `most_past` if more follow, since no run can start later. */
static int feed(struct es_generator *generator, const int32_t *tokens, int32_t count, float **logits) {
    const struct es_decoder *const decoder = &generator->decoder;
    while (count) {
        const int32_t taken =
            count <= decoder->chunk ? count : least(decoder->chunk, decoder->most_past - generator->cached);
        const int status = decoder->feed(decoder, tokens, taken, generator->cached, logits);
        if (status) return status;
        for (int32_t at = 0; at < taken; at++) mark_seen(generator, tokens[at]);
        generator->cached += taken;
        tokens += taken;
        count -= taken;
    }
    return 0;
}

static int feed_pending(struct es_generator *generator, float **logits) {
    if (generator->pending < 0) return 0;
    if (generator->cached > generator->decoder.most_past || generator->cached == generator->decoder.capacity)
        return ES_CACHE_FULL;
    const int status = feed(generator, &generator->pending, 1, logits);
    if (!status) generator->pending = -1;
    return status;
}

static int are_within(const int32_t *tokens, int32_t count, int32_t low, int32_t stop) {
    for (int32_t at = 0; at < count; at++)
        if (tokens[at] < low || tokens[at] >= stop) return 0;
    return count >= 0;
}

static int32_t choose(struct es_generator *generator, const struct es_request *request, float *logits, int32_t index) {
    if (index < request->forced_count && request->forced[index] >= 0) return request->forced[index];
    if (request->filter) request->filter(request->user, logits, index);
    return es_sample(logits, generator->decoder.vocabulary, &request->sampling, generator->seen, &generator->random);
}

static int is_stop(const struct es_request *request, int32_t token) {
    for (int32_t at = 0; at < request->stop_count; at++)
        if (request->stop[at] == token) return 1;
    return 0;
}

int es_generate(struct es_generator *generator, const struct es_request *request) {
    const int32_t vocabulary = generator->decoder.vocabulary;
    if (!are_within(request->prompt, request->prompt_count, 0, vocabulary) ||
        !are_within(request->forced, request->forced_count, -1, vocabulary) ||
        (!request->prompt_count && generator->pending < 0))
        return ES_BAD_PROMPT;
    if (request->prompt_count > es_generator_room(generator)) return ES_CACHE_FULL;

    float *logits = 0;
    int status = feed_pending(generator, &logits);
    if (!status) status = feed(generator, request->prompt, request->prompt_count, &logits);
    for (int32_t index = 0; !status; index++) {
        const int32_t token = generator->pending = choose(generator, request, logits, index);
        if (token < 0) return ES_NO_TOKEN;
        if (request->on_token && request->on_token(request->user, token)) break;
        if (is_stop(request, token) || index + 1 == request->max_tokens) break;
        status = feed_pending(generator, &logits);
    }
    return status;
}
