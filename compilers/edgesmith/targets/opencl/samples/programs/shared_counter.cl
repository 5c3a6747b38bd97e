__kernel void draw(__global uint *shared) {
    const uint ticket = es_shared_add(shared, 1u);
    es_shared_add(shared + 1 + ticket, 1u);
}
