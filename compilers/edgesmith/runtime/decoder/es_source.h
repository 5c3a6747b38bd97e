/* The loop of an encoder-decoder model, which turns a source, such as a recording, into tokens. It is the same for
 * every model. */
#ifndef ES_SOURCE_H
#define ES_SOURCE_H

#include "es_generate.h"

#ifdef __cplusplus
extern "C" {
#endif

struct es_tokens {
    const int32_t *tokens;
    int32_t count;
};

/* What a model's generation_config.json asks of its decoder. */
struct es_rules {
    /* The tokens that start the answer. A -1 after the first is replaced by the likeliest of `languages`, so that later
     * sources keep that language. */
    int32_t *prefix;
    int32_t prefix_count;
    struct es_tokens languages;
    struct es_tokens suppressed;       /* never chosen */
    struct es_tokens first_suppressed; /* not chosen right after the prefix */
};

/* Encodes `count` samples (floats from -1 to 1) or tokens (int32_t), and generates from an empty cache. Give a longer
 * recording a window of `decoder.source_capacity` samples at a time. The request's prompt is not used, and `on_token`
 * does not get the prefix. A source that is empty or too long gives ES_BAD_PROMPT. */
int es_generate_from(struct es_generator *generator, const void *source, int32_t count, const struct es_rules *rules,
                     const struct es_request *request);

#ifdef __cplusplus
}
#endif

#endif
