/* What example.c and runner.c need from a hosted system. The model's own code uses none of it. */
#ifndef ES_PLATFORM_H
#define ES_PLATFORM_H

#if !defined(_WIN32) && !defined(__APPLE__) && !defined(_POSIX_C_SOURCE)
#define _POSIX_C_SOURCE 200809L
#endif

#include <stdint.h>
#include <stdio.h>
#include <time.h>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#include <windows.h>
#endif

/* One counter: nanoseconds. Caches are warmed by at least one untimed run. */
#define ES_COUNTERS 1
#define ES_WARM_UP 1
typedef uint64_t es_counter;

static inline void es_platform_count(es_counter *counters) {
#ifdef _WIN32
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    counters[0] = (es_counter)((double)ticks.QuadPart * 1e9 / (double)rate.QuadPart);
#elif defined(CLOCK_MONOTONIC)
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    counters[0] = (es_counter)now.tv_sec * 1000000000u + (es_counter)now.tv_nsec;
#else
    counters[0] = (es_counter)((double)clock() * 1e9 / CLOCKS_PER_SEC);
#endif
}

/* Called before the first read or write. */
static inline void es_platform_open(void) {
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
}

/* True if all the bytes came. */
static inline int es_platform_read(void *data, size_t size) { return fread(data, 1, size, stdin) == size; }
static inline void es_platform_write(const void *data, size_t size) { fwrite(data, 1, size, stdout); }
static inline void es_platform_print(const char *text) { fputs(text, stdout); }

#endif
