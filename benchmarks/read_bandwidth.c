/* Prints the most bytes a second that THREADS threads read of a buffer of BYTES, over several numbers of streams. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef uint64_t line __attribute__((vector_size(32)));
enum { MOST_THREADS = 64, MOST_STREAMS = 16, REPEATS = 12 };

static line *buffer;
static size_t each, streams; /* lines for a thread; and how many places it reads at once */

static void *read_share(void *number) {
    const line *const share = buffer + (uintptr_t)number * each;
    const size_t length = each / streams / 2 * 2;
    line total = {0};
    for (size_t at = 0; at < length; at += 2)
        for (const line *next = share + at; next < share + streams * length; next += length) total ^= next[0] ^ next[1];
    return (void *)(uintptr_t)(total[0] ^ total[1] ^ total[2] ^ total[3]);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(int count, char **arguments) {
    const size_t threads = count == 3 ? strtoul(arguments[1], 0, 10) : 0;
    if (!threads || threads > MOST_THREADS) return fputs("Usage: read_bandwidth THREADS BYTES\n", stderr), 2;
    each = strtoul(arguments[2], 0, 10) / threads / sizeof(line) / 2 * 2;
    const size_t bytes = each * threads * sizeof(line);
    if (!(buffer = aligned_alloc(64, bytes))) return 1;
    memset(buffer, 1, bytes);
    double best = 0;
    for (streams = 1; streams <= MOST_STREAMS; streams *= 2)
        for (int repeat = 0; repeat < REPEATS; repeat++) {
            pthread_t workers[MOST_THREADS];
            const double start = now();
            for (uintptr_t at = 1; at < threads; at++)
                if (pthread_create(&workers[at], 0, read_share, (void *)at)) return 1;
            void *volatile result = read_share(0);
            (void)result;
            for (size_t at = 1; at < threads; at++) pthread_join(workers[at], 0);
            const double rate = (double)bytes / (now() - start);
            if (rate > best) best = rate;
        }
    printf("%.0f\n", best);
    return 0;
}
