/* The host builds a binary tree out of its own pointers, and the device searches it for every key. */
#include "sample.h"

enum { NODES = 500, KEYS = 1024 };
typedef struct {
    cl_ulong child[2];
    cl_int key, value;
} node;
typedef struct {
    node nodes[NODES];
    cl_int found[KEYS];
} memory;

void tree_search(sample *s) {
    es_svm svm;
    es_svm_create(&s->layer, &svm, sizeof(memory));
    REQUIRE_LAYER(s);
    memory *shared = svm.host;
    cl_int wanted[KEYS] = {0};
    cl_ulong root = 0;
    for (int used = 0; used < NODES;) {
        const cl_int key = (cl_int)random_below(s, KEYS);
        if (wanted[key]) continue;
        cl_ulong *link = &root;
        while (*link) {
            node *parent = (node *)(uintptr_t)*link;
            link = &parent->child[key > parent->key];
        }
        wanted[key] = used + 1;
        shared->nodes[used] = (node){.key = key, .value = used + 1};
        *link = (uintptr_t)&shared->nodes[used++];
    }

    const cl_kernel search = kernel(s, "search");
    es_svm_argument(&s->layer, search, 0, &svm);
    es_svm_to_device(&s->layer, &svm);
    launch(s, search, KEYS, 32);
    es_svm_to_host(&s->layer, &svm);
    REQUIRE_LAYER(s);
    for (int key = 0; key < KEYS; key++) expect(shared->found[key], wanted[key], "the value of key", key);
    es_svm_release(&s->layer, &svm);
}
