/* Variables of the program keep their values from one launch, and one kernel, to the next. */
#include "sample.h"

enum { ITEMS = 64, LAUNCHES = 5, START = 7 };

void program_variables(sample *s) {
    cl_int totals[ITEMS] = {0};
    const cl_mem results = buffer(s, totals, sizeof totals);
    const cl_kernel accumulate = kernel(s, "accumulate"), report = kernel(s, "report");
    for (int i = 0; i < LAUNCHES; i++) launch(s, accumulate, ITEMS, 32);
    pass(s, report, 0, results);
    launch(s, report, ITEMS, 32);
    fetch(s, results, totals, sizeof totals);
    for (int i = 0; i < ITEMS; i++) expect(totals[i], LAUNCHES * i + START + LAUNCHES, "total", i);
}
