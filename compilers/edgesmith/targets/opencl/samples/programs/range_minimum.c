/* Queries are pairs of host pointers into an array, which the host changes between rounds. */
#include "sample.h"

enum { VALUES = 600, QUERIES = 128, ROUNDS = 3 };
typedef struct {
    cl_ulong first, stop;
    cl_long least;
} query;
typedef struct {
    query queries[QUERIES];
    cl_int values[VALUES];
} memory;

void range_minimum(sample *s) {
    es_svm svm;
    es_svm_create(&s->layer, &svm, sizeof(memory));
    const cl_kernel answer = kernel(s, "answer");
    es_svm_argument(&s->layer, answer, 0, &svm);
    memory *shared = svm.host;
    for (int round = 0; round < ROUNDS; round++) {
        cl_int wanted[QUERIES];
        for (int i = 0; i < VALUES; i++) shared->values[i] = (cl_int)random_below(s, 2000000) - 1000000;
        for (int q = 0; q < QUERIES; q++) {
            const uint32_t first = random_below(s, VALUES), stop = first + 1 + random_below(s, VALUES - first);
            shared->queries[q] = (query){(uintptr_t)(shared->values + first), (uintptr_t)(shared->values + stop), 0};
            wanted[q] = INT32_MAX;
            for (uint32_t i = first; i < stop; i++)
                if (shared->values[i] < wanted[q]) wanted[q] = shared->values[i];
        }
        es_svm_to_device(&s->layer, &svm);
        launch(s, answer, QUERIES, 32);
        es_svm_to_host(&s->layer, &svm);
        REQUIRE_LAYER(s);
        for (int q = 0; q < QUERIES; q++) expect(shared->queries[q].least, wanted[q], "the least of range", q);
    }
    es_svm_release(&s->layer, &svm);
}
