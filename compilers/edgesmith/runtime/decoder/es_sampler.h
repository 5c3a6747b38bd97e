/* Chooses a token from a row of logits, as Hugging Face's `generate` does. It is the same for every model. */
#ifndef ES_SAMPLER_H
#define ES_SAMPLER_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* All zeros is greedy. The fields apply in this order. */
struct es_sampling {
    float repetition_penalty; /* divides the positive logits of seen tokens, and multiplies the others; 0 is off */
    float temperature;        /* 0 takes the first greatest logit, whatever the fields below say */
    int32_t top_k;            /* keeps so many of the likeliest tokens, and their ties; 0 keeps all */
    float top_p;              /* keeps the fewest tokens that have this probability, and their ties; 0 keeps all */
};

/* A set of tokens has a bit for each. */
#define ES_TOKEN_SET_WORDS(vocabulary) (((vocabulary) + 31) / 32)

/* Returns the token, or -1 if every logit is NaN or minus infinity. It overwrites the logits.
 * `seen` is the set of tokens that the penalty applies to. `random` starts as the seed, and each draw advances it. */
int32_t es_sample(float *logits, int32_t vocabulary, const struct es_sampling *sampling, const uint32_t *seen,
                  uint64_t *random);

#ifdef __cplusplus
}
#endif

#endif
