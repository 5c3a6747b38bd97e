#define POINTS 32
#define SIDE (1u << 15)

uint coordinate(__private uint *seed) {
    *seed = *seed * 1664525u + 1013904223u;
    return mul_hi(*seed, SIDE);
}

__kernel void count(__global const uint *seeds, volatile __global atomic_uint *total) {
    __local atomic_uint inside;
    if (get_local_id(0) == 0) atomic_init(&inside, 0);
    barrier(CLK_LOCAL_MEM_FENCE);
    uint seed = seeds[get_global_id(0)];
    for (int i = 0; i < POINTS; i++) {
        const uint x = coordinate(&seed), y = coordinate(&seed);
        if (x * x + y * y < SIDE * SIDE)
            atomic_fetch_add_explicit(&inside, 1u, memory_order_relaxed, memory_scope_work_group);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        const uint mine = atomic_load_explicit(&inside, memory_order_relaxed, memory_scope_work_group);
        atomic_fetch_add_explicit(total, mine, memory_order_relaxed, memory_scope_device);
    }
}
