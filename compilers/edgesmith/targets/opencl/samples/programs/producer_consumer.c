/* Work-groups reserve runs of packets. Runs arrive in any order, but each whole: the consumer takes
 * differences within a run, and files them under the run's number. */
#include "sample.h"

enum { RUN = 32, RUNS = 24, VALUES = RUN * RUNS };

void producer_consumer(sample *s) {
    cl_int values[VALUES], steps[VALUES] = {0};
    for (int i = 0; i < VALUES; i++) values[i] = (cl_int)random_below(s, 10000);
    /* Half a run more than is needed, so that the second round has a run that wraps. */
    const cl_mem pipe = es_pipe_create(&s->layer, 2 * sizeof(cl_int), VALUES + RUN / 2);
    const cl_kernel produce = kernel(s, "produce"), consume = kernel(s, "consume");
    pass(s, produce, 0, pipe);
    pass(s, produce, 1, buffer(s, values, sizeof values));
    pass(s, consume, 0, pipe);
    for (int round = 0; round < 2; round++) {
        const cl_mem results = buffer(s, memset(steps, 0, sizeof steps), sizeof steps);
        pass(s, consume, 1, results);
        launch(s, produce, VALUES, RUN);
        launch(s, consume, VALUES, RUN);
        fetch(s, results, steps, sizeof steps);
        for (int i = 0; i < VALUES; i++) expect(steps[i], values[i] - (i % RUN ? values[i - 1] : 0), "step", i);
    }
}
