/* Packets pass one by one, in order, through a pipe that goes round several times. A new pipe refuses a
 * read, and a write once it is full. */
#include "sample.h"

enum { CAPACITY = 100, BATCH = 70, ROUNDS = 5, PACKET_BYTES = 8 };
enum { SENT, RECEIVED, DAMAGED, COUNTS };

static void exchange(sample *s, int rounds, cl_int writes, cl_int reads, int sent, int received) {
    cl_int counts[COUNTS] = {0};
    const cl_int tries[2] = {writes, reads};
    const cl_mem pipe = es_pipe_create(&s->layer, PACKET_BYTES, CAPACITY), tally = buffer(s, counts, sizeof counts);
    const cl_kernel ends[2] = {kernel(s, "send"), kernel(s, "receive")};
    for (int end = 0; end < 2; end++) {
        pass(s, ends[end], 0, pipe);
        pass(s, ends[end], 1, tally);
        require(s, clSetKernelArg(ends[end], 2, sizeof *tries, &tries[end]), "clSetKernelArg");
    }
    for (int i = 0; i < 2 * rounds; i++) launch(s, ends[i % 2], 1, 1);
    fetch(s, tally, counts, sizeof counts);
    expect(counts[SENT], sent, "the count sent in batches of", writes);
    expect(counts[RECEIVED], received, "the count received in batches of", reads);
    expect(counts[DAMAGED], 0, "the count damaged in batches of", reads);
}

/* Each has a pipe of its own: Intel's CPU runtime gives nothing more from one that has refused a write. */
void simple_pipe(sample *s) {
    exchange(s, ROUNDS, BATCH, BATCH, ROUNDS * BATCH, ROUNDS * BATCH);
    exchange(s, 1, 0, BATCH, 0, 0);
    exchange(s, 1, 2 * CAPACITY, 0, CAPACITY, 0);
}
