/* The loop of a decoder: reads a prompt, then chooses a token at a time. It is the same for every model, uses no heap,
 * and keeps its state in a `struct es_generator` and in the network's arena. */
#ifndef ES_GENERATE_H
#define ES_GENERATE_H

#include "es_sampler.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Statuses, besides 0 and those of the network's runs. */
enum {
    ES_BAD_PROMPT = 20, /* there is nothing to go on from, or a token is outside the vocabulary */
    ES_CACHE_FULL = 21,
    ES_NO_TOKEN = 22 /* every logit is NaN or minus infinity */
};

/* A network as the loop sees it. The bundle's decoder header fills this in. */
struct es_decoder {
    int32_t vocabulary;
    int32_t chunk;     /* the most tokens in a run */
    int32_t most_past; /* the most tokens in the cache when a run starts */
    int32_t capacity;  /* and when it ends */
    /* Runs `count` tokens after the `past` ones in the cache, which it empties first if `past` is 0.
     * Gives the last token's logits, which the loop may overwrite. Returns a status. */
    int (*feed)(const struct es_decoder *decoder, const int32_t *tokens, int32_t count, int32_t past, float **logits);
    void *network;             /* the arena, or an OpenCL session */
    int (*run)(void *network); /* replace it to use threads */
    /* For a model with an encoder, as es_source.h describes. `resume` is `run` without the encoder. */
    int32_t source_capacity;
    void (*load)(const struct es_decoder *decoder, const void *source, int32_t count);
    int (*resume)(void *network);
};

struct es_generator {
    struct es_decoder decoder;
    uint32_t *seen;  /* the set of this conversation's tokens */
    uint64_t random; /* set it to a seed */
    int32_t cached;  /* tokens in the cache */
    int32_t pending; /* the last chosen token, which enters the cache with the next call; or -1 */
};

/* Whatever is zero or null is not used. */
struct es_request {
    const int32_t *prompt; /* may be empty, to go on from the last chosen token */
    int32_t prompt_count;
    int32_t max_tokens;
    const int32_t *stop; /* choosing one of these ends the call, after `on_token` has had it */
    int32_t stop_count;
    const int32_t *forced; /* the first tokens to choose; -1 leaves a choice free */
    int32_t forced_count;
    struct es_sampling sampling;
    /* May change the logits before choice number `index` of this call. Minus infinity suppresses a token. */
    void (*filter)(void *user, float *logits, int32_t index);
    /* Gets each token as soon as it is chosen. Any result but 0 ends the call. */
    int (*on_token)(void *user, int32_t token);
    void *user;
};

/* Starts a new conversation. */
void es_generator_reset(struct es_generator *generator);

/* The most tokens that the next prompt may have. */
int32_t es_generator_room(const struct es_generator *generator);

/* Adds the prompt to the conversation and goes on from there. Returns 0 when a stop token, `max_tokens` or `on_token`
 * ends it. A prompt that is bad or does not fit changes nothing. If the cache fills later, the status is ES_CACHE_FULL
 * too, and the tokens so far stand. */
int es_generate(struct es_generator *generator, const struct es_request *request);

#ifdef __cplusplus
}
#endif

#endif
