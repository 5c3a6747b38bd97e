/* One function sums four values in global, local or private memory, chosen at run time. */
#include "sample.h"

enum { ITEMS = 96 };

void generic_pointers(sample *s) {
    cl_int values[ITEMS][4], sums[ITEMS] = {0};
    for (int i = 0; i < 4 * ITEMS; i++) values[i / 4][i % 4] = (cl_int)random_below(s, 1000);
    const cl_mem results = buffer(s, sums, sizeof sums);
    const cl_kernel add = kernel(s, "add");
    pass(s, add, 0, buffer(s, values, sizeof values));
    pass(s, add, 1, results);
    launch(s, add, ITEMS, 32);
    fetch(s, results, sums, sizeof sums);
    for (int i = 0; i < ITEMS; i++)
        expect(sums[i], (1 + i % 3) * (values[i][0] + values[i][1] + values[i][2] + values[i][3]), "sum", i);
}
