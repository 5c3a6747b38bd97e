/* Each work-group packs its odd values to the front with a scan, and counts them with a reduction. */
#include "sample.h"

enum { GROUP = 64, GROUPS = 8, VALUES = GROUP * GROUPS };

void group_scan(sample *s) {
    cl_int values[VALUES], packed[VALUES] = {0}, counts[GROUPS] = {0};
    for (int i = 0; i < VALUES; i++) values[i] = (cl_int)random_below(s, 1000);
    const cl_mem results = buffer(s, packed, sizeof packed), totals = buffer(s, counts, sizeof counts);
    const cl_kernel pack = kernel(s, "pack");
    pass(s, pack, 0, buffer(s, values, sizeof values));
    pass(s, pack, 1, results);
    pass(s, pack, 2, totals);
    launch(s, pack, VALUES, GROUP);
    fetch(s, results, packed, sizeof packed);
    fetch(s, totals, counts, sizeof counts);
    for (int group = 0; group < GROUPS; group++) {
        const int first = group * GROUP;
        int at = first;
        for (int i = first; i < first + GROUP; i++)
            if (values[i] % 2) expect(packed[at++], values[i], "packed value", i);
        expect(counts[group], at - first, "the count of group", group);
    }
}
