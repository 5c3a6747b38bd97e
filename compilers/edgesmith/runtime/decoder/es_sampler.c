/* Nothing is sorted: top-k and top-p each find a threshold by radix selection, in place. Probabilities are summed as
 * integers, so the sums are exact and the same in any order. */
#include "es_sampler.h"

#include <float.h>

#include "es_math.h"

/* Most blocks hold no candidate, which a loop of fixed length finds with vector instructions. */
enum { BLOCK = 64, BUCKETS = 256 };
/* The likeliest token's weight, and its logarithm: a logit so many temperatures lower has a weight under 1. */
#define TOP_WEIGHT 0x1p30f
#define LOG_TOP_WEIGHT 20.8f

static int32_t block_end(int32_t start, int32_t count) { return count - start < BLOCK ? count : start + BLOCK; }

static int is_below(const float *values, int32_t start, int32_t count, float least) {
    int32_t reached = 0;
    if (count - start < BLOCK) return 0;
    values += start;
    for (int at = 0; at < BLOCK; at++) reached += values[at] >= least;
    return !reached;
}

static void penalise(float *logits, int32_t count, const uint32_t *seen, float penalty) {
    for (int32_t start = 0; start < count; start += 32) {
        float *logit = logits + start;
        for (uint32_t bits = seen[start / 32]; bits; bits >>= 1, logit++)
            if (bits & 1) *logit = *logit > 0 ? *logit / penalty : *logit * penalty;
    }
}

static int32_t first_greatest(const float *values, int32_t count) {
    int32_t best = -1;
    float most = -ES_INFINITY;
    for (int32_t start = 0; start < count; start += BLOCK) {
        if (is_below(values, start, count, most)) continue;
        for (int32_t at = start, end = block_end(start, count); at < end; at++)
            if (values[at] > most) most = values[best = at];
    }
    return best;
}

/* Keys are ordered as their floats are. */
static uint32_t key_of(float value) {
    const uint32_t bits = es_bits(value + 0.0f);
    return bits >> 31 ? ~bits : bits | 0x80000000u;
}

static float value_of(uint32_t key) { return es_from_bits(key >> 31 ? key & 0x7fffffffu : ~key); }

/* The greatest threshold, not under `least`, such that the values from there up amount to `goal`.
 * Each counts as 1, or as itself if they `are_weights`. */
static float threshold(const float *values, int32_t count, float least, int are_weights, uint64_t goal) {
    uint32_t prefix = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
        uint64_t amounts[BUCKETS] = {0};
        for (int32_t start = 0; start < count; start += BLOCK) {
            if (is_below(values, start, count, least)) continue;
            for (int32_t at = start, end = block_end(start, count); at < end; at++) {
                const uint32_t bucket = (key_of(values[at]) - prefix) >> shift;
                if (values[at] >= least && bucket < BUCKETS) amounts[bucket] += are_weights ? (int32_t)values[at] : 1;
            }
        }
        uint32_t bucket = BUCKETS - 1;
        for (; amounts[bucket] < goal; goal -= amounts[bucket--])
            if (!bucket) return least;
        prefix += bucket << shift;
        if (prefix > key_of(least)) least = value_of(prefix);
    }
    return least;
}

ES_INLINE float weight_of(float logit, float least, float most, float temperature) {
    const float weight = es_exp((logit - most) / temperature) * TOP_WEIGHT;
    return es_from_bits(es_bits(weight) & -(uint32_t)(logit >= least));
}

/* Replaces each logit by its weight, which is 0 under `least`. */
static void weigh(float *logits, int32_t count, float least, float most, float temperature) {
    int32_t start = 0;
    for (; start + BLOCK <= count; start += BLOCK) {
        float *const block = logits + start;
        if (is_below(logits, start, count, least))
            for (int at = 0; at < BLOCK; at++) block[at] = 0;
        else
            for (int at = 0; at < BLOCK; at++) block[at] = weight_of(block[at], least, most, temperature);
    }
    for (; start < count; start++) logits[start] = weight_of(logits[start], least, most, temperature);
}

/* Adds up the weights from `least` up, until the sum passes `*sum`. Returns that token, or else -1 and the total. */
static int32_t accumulate(const float *weights, int32_t count, float least, uint64_t *sum) {
    uint64_t total = 0;
    for (int32_t start = 0; start < count; start += BLOCK) {
        if (is_below(weights, start, count, least)) continue;
        for (int32_t at = start, end = block_end(start, count); at < end; at++) {
            total += (uint32_t)(int32_t)weights[at] & -(uint32_t)(weights[at] >= least);
            if (total > *sum) return at;
        }
    }
    *sum = total;
    return -1;
}

static uint64_t total_weight(const float *weights, int32_t count, float least) {
    uint64_t total = UINT64_MAX;
    accumulate(weights, count, least, &total);
    return total;
}

static uint64_t split_mix(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

int32_t es_sample(float *logits, int32_t vocabulary, const struct es_sampling *sampling, const uint32_t *seen,
                  uint64_t *random) {
    if (sampling->repetition_penalty > 0) penalise(logits, vocabulary, seen, sampling->repetition_penalty);
    const int32_t best = first_greatest(logits, vocabulary);
    if (best < 0 || !(sampling->temperature > 0) || logits[best] > FLT_MAX) return best;

    const float most = logits[best], temperature = es_min(sampling->temperature, FLT_MAX);
    float least = es_max(most - LOG_TOP_WEIGHT * temperature, -FLT_MAX);
    if (sampling->top_k > 0) least = threshold(logits, vocabulary, least, 0, (uint64_t)sampling->top_k);
    weigh(logits, vocabulary, least, most, temperature);

    float lightest = 1;
    if (sampling->top_p > 0 && sampling->top_p < 1) {
        const float total = (float)total_weight(logits, vocabulary, lightest), share = sampling->top_p * total;
        /* All the tokens under this weigh less together than top-p leaves out, which spares the search most blocks. */
        lightest = es_max(lightest, 0.9f * (total - share) / (float)vocabulary);
        lightest = threshold(logits, vocabulary, lightest, 1, (uint64_t)share + 1);
    }
    uint64_t drawn = split_mix(random) % total_weight(logits, vocabulary, lightest);
    return accumulate(logits, vocabulary, lightest, &drawn);
}
