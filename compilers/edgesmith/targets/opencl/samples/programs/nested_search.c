/* A search in a sorted array: each item looks at one part, and the one whose part holds the key
 * enqueues the same kernel on that part. */
#include "sample.h"

enum { PARTS = 16, VALUES = PARTS * PARTS * PARTS, LEVELS = 3 };

void nested_search(sample *s) {
    static cl_int sorted[VALUES];
    for (int i = 0; i < VALUES; i++) sorted[i] = 4 * i + (cl_int)random_below(s, 3);
    const cl_kernel narrow = kernel(s, "narrow");
    pass(s, narrow, 2, buffer(s, sorted, sizeof sorted));
    es_family family;
    es_family_create(&s->layer, &family, &narrow, 1, 1, LEVELS);
    for (int trial = 0; trial < 8; trial++) {
        const int place = (int)random_below(s, VALUES), present = trial % 2;
        const cl_int key = present ? sorted[place] : 4 * place + 3;
        cl_int found = -1;
        const cl_mem result = buffer(s, &found, sizeof found);
        pass(s, narrow, 3, result);
        es_family_run(&s->layer, &family, PARTS, PARTS, (cl_int[4]){key, 0, VALUES});
        fetch(s, result, &found, sizeof found);
        expect(found, present ? place : -1, "the place of key", key);
    }
    es_family_release(&family);
}
