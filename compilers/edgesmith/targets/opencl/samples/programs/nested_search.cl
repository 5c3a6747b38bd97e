#define PARTS 16

/* `values` are the key, and the start and length of the range. */
void search_part(ES_TASK, __global const int *sorted, __global int *found) {
    const int key = values.x, length = values.z / PARTS, first = values.y + get_global_id(0) * length;
    if (key < sorted[first] || key > sorted[first + length - 1]) return;
    if (length == 1) {
        *found = first;
        return;
    }
    const int4 part = (int4)(key, first, length, 0);
    ES_BEGIN_ENQUEUEING;
    ES_ENQUEUE_KERNEL(0, PARTS, PARTS, part, search_part(ES_PASS(part), sorted, found));
    ES_END_ENQUEUEING;
}

__kernel void narrow(ES_TASK, __global const int *sorted, __global int *found) {
    search_part(ES_PASS(values), sorted, found);
}
