/* Host and device push onto one linked list by compare-and-swap. It must end up with every node once. */
#include <stdatomic.h>

#include "sample.h"

enum { EACH = 1024 };

void shared_list(sample *s) {
    /* Link 0 is the list's head, and link n follows node n. The device has the first EACH nodes. */
    const size_t bytes = (1 + 2 * EACH) * sizeof(atomic_uint);
    es_svm svm;
    es_svm_create(&s->layer, &svm, bytes);
    const cl_kernel push = kernel(s, "push");
    atomic_uint *links = memset(svm.host, 0, bytes);
    es_svm_pointer_argument(&s->layer, push, 0, &svm);
    es_svm_to_device(&s->layer, &svm);
    launch(s, push, EACH, 32);
    es_svm_to_host(&s->layer, &svm);
    REQUIRE_LAYER(s);
    for (unsigned node = EACH + 1; node <= 2 * EACH; node++) {
        unsigned head = links[0];
        do links[node] = head;
        while (!atomic_compare_exchange_weak(&links[0], &head, node));
    }
    finish(s);

    char visits[1 + 2 * EACH] = {0};
    unsigned node = links[0];
    while (node && node <= 2 * EACH && !visits[node]++) node = links[node];
    expect(node, 0, "the last link of list", 0);
    for (int i = 1; i <= 2 * EACH; i++) expect(visits[i], 1, "the count of node", i);
    es_svm_release(&s->layer, &svm);
}
