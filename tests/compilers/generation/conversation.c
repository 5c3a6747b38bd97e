/* Drives the toy decoder through its C interface, and prints a line of tokens and a status for each call. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "model_decoder.h"
#include "model_tokens.h"

static _Alignas(MODEL_ARENA_ALIGNMENT) unsigned char arena[MODEL_ARENA_BYTES];
static unsigned char before[MODEL_ARENA_BYTES];
static uint32_t seen[MODEL_SEEN_WORDS];
static struct es_generator generator;

static int print(void *left, int32_t token) {
    printf("%d ", (int)token);
    return left && !--*(int *)left;
}

static void odd_only(void *user, float *logits, int32_t index) {
    (void)user, (void)index;
    for (int token = 0; token < MODEL_VOCABULARY; token += 2) logits[token] = -INFINITY;
}

static void call(struct es_request request) {
    request.on_token = print;
    printf("%d\n", es_generate(&generator, &request));
}

int main(void) {
    static const int32_t first[] = {5, 77, 30, 1, 2, 3, 4, 8, 9}, second[] = {40, 41}, forced[] = {7, -1, 9};
    static const int32_t outside[] = {1, MODEL_VOCABULARY}, zeros[MODEL_CAPACITY];
    int left = 3;
    model_generator(&generator, arena, seen);
    call((struct es_request){.prompt_count = 0});
    call((struct es_request){.prompt = first, .prompt_count = 9, .max_tokens = 4});

    memcpy(before, arena, sizeof arena);
    call((struct es_request){.prompt = outside, .prompt_count = 2});
    call((struct es_request){.prompt = zeros, .prompt_count = es_generator_room(&generator) + 1});
    if (memcmp(before, arena, sizeof arena)) return 1;

    call((struct es_request){.prompt = second, .prompt_count = 2, .user = &left});
    call((struct es_request){.prompt_count = 0});
    call((struct es_request){.prompt = second, .prompt_count = 1});

    es_generator_reset(&generator);
    call((struct es_request){
        .prompt = second, .prompt_count = 2, .max_tokens = 5, .forced = forced, .forced_count = 3, .filter = odd_only});
    return 0;
}
