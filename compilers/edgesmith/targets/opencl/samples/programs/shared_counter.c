/* Host and device draw tickets from one counter, natively at the same time. None may be drawn twice. */
#include <stdatomic.h>

#include "sample.h"

enum { EACH = 4096 };
typedef struct {
    atomic_uint next;
    atomic_uint drawn[2 * EACH];
} memory;

void shared_counter(sample *s) {
    es_svm svm;
    es_svm_create(&s->layer, &svm, sizeof(memory));
    const cl_kernel draw = kernel(s, "draw");
    memory *shared = memset(svm.host, 0, sizeof(memory));
    es_svm_pointer_argument(&s->layer, draw, 0, &svm);
    es_svm_to_device(&s->layer, &svm);
    launch(s, draw, EACH, 32);
    es_svm_to_host(&s->layer, &svm);
    REQUIRE_LAYER(s);
    for (int i = 0; i < EACH; i++) atomic_fetch_add(&shared->drawn[atomic_fetch_add(&shared->next, 1)], 1);
    finish(s);
    expect(shared->next, 2 * EACH, "counter", 0);
    for (int i = 0; i < 2 * EACH; i++) expect(shared->drawn[i], 1, "the count of ticket", i);
    es_svm_release(&s->layer, &svm);
}
