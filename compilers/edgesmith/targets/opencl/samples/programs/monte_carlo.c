/* Pi from points in a square, counted with the atomics of OpenCL C 2.0: per work-group, then in all. */
#include "sample.h"

enum { ITEMS = 1024, POINTS = 32, SIDE = 1 << 15 };

void monte_carlo(sample *s) {
    cl_uint seeds[ITEMS], inside = 0, wanted = 0;
    for (int item = 0; item < ITEMS; item++) {
        seeds[item] = s->seed;
        for (int i = 0; i < POINTS; i++) {
            const uint32_t x = random_below(s, SIDE), y = random_below(s, SIDE);
            wanted += x * x + y * y < SIDE * SIDE;
        }
    }
    const cl_mem total = buffer(s, &inside, sizeof inside);
    const cl_kernel count = kernel(s, "count");
    pass(s, count, 0, buffer(s, seeds, sizeof seeds));
    pass(s, count, 1, total);
    launch(s, count, ITEMS, 64);
    fetch(s, total, &inside, sizeof inside);
    expect(inside, wanted, "the count inside circle", 0);
    expect(40 * inside / (ITEMS * POINTS), 31, "ten times estimate", 0);
}
