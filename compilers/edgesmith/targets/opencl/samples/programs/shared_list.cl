__kernel void push(__global uint *links) {
    const uint node = get_global_id(0) + 1;
    uint head, seen = 0;
    do {
        links[node] = head = seen;
        seen = es_shared_compare_and_swap(links, head, node);
    } while (seen != head);
}
