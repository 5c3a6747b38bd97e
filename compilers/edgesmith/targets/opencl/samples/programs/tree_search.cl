#define NODES 500
typedef struct {
    es_address child[2];
    int key, value;
} node;

__kernel void search(ES_SVM_PARAMETER(shared)) {
    const int key = get_global_id(0);
    int value = 0;
    for (es_address next = shared_host; next && !value;) {
        __global node *at = ES_FOLLOW(node, shared, next);
        if (at->key == key) value = at->value;
        next = at->child[key > at->key];
    }
    ((__global int *)((__global node *)shared + NODES))[key] = value;
}
