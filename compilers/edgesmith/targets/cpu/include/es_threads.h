/* A minimal pool of POSIX threads that runs a step's parts. Threads spin between steps, since a step can
 * take less time than waking one does. Use your own scheduler where there is one. */
#ifndef ES_THREADS_H
#define ES_THREADS_H

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#define ES_MAX_THREADS 64
/* How often a waiting thread spins before it yields, in case the one that it waits for has no core. */
#define ES_SPINS 256

static inline void es_pool_wait(atomic_uint *counter, unsigned value) {
    for (unsigned spins = 0; atomic_load_explicit(counter, memory_order_acquire) != value; spins++) {
        if (spins > ES_SPINS) sched_yield();
#if defined(__GNUC__) && defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__GNUC__) && defined(__aarch64__)
        __asm__ volatile("isb");
#endif
    }
}

/* Each cache line has one writer, so a step moves one line to each worker and one back, and takes no lock. */
struct es_pool;
struct es_worker {
    _Alignas(64) atomic_uint finished; /* the last round that it has done */
    int status;
    struct es_pool *pool;
    pthread_t thread;
    int part;
};

struct es_pool {
    _Alignas(64) atomic_uint round;
    int (*function)(void *arena, int step, int part); /* null ends the threads */
    void *arena;
    int step, threads;
    struct es_worker workers[ES_MAX_THREADS];
};

static void *es_pool_work(void *argument) {
    struct es_worker *const worker = argument;
    struct es_pool *const pool = worker->pool;
    for (unsigned round = 1;; round++) {
        es_pool_wait(&pool->round, round);
        if (!pool->function) return 0;
        worker->status = pool->function(pool->arena, pool->step, worker->part);
        atomic_store_explicit(&worker->finished, round, memory_order_release);
    }
}

static inline void es_pool_stop(struct es_pool *pool) {
    pool->function = 0;
    atomic_fetch_add(&pool->round, 1);
    for (int at = 1; at < pool->threads; at++) pthread_join(pool->workers[at].thread, 0);
}

/* The caller counts as one of the `threads`. Returns true if the others started. */
static inline int es_pool_start(struct es_pool *pool, int threads) {
    atomic_init(&pool->round, 0);
    for (pool->threads = 1; pool->threads < threads; pool->threads++) {
        struct es_worker *const worker = &pool->workers[pool->threads];
        atomic_init(&worker->finished, 0);
        worker->pool = pool;
        worker->part = pool->threads;
        if (pthread_create(&worker->thread, 0, es_pool_work, worker)) {
            es_pool_stop(pool);
            return 0;
        }
    }
    return 1;
}

/* Runs every part of a step, and returns the status of one that failed, or 0. */
static inline int es_pool_step(struct es_pool *pool, int (*function)(void *, int, int), void *arena, int step) {
    const unsigned round = atomic_load_explicit(&pool->round, memory_order_relaxed) + 1;
    pool->function = function;
    pool->arena = arena;
    pool->step = step;
    atomic_store_explicit(&pool->round, round, memory_order_release);
    int status = function(arena, step, 0);
    for (int at = 1; at < pool->threads; at++) {
        es_pool_wait(&pool->workers[at].finished, round);
        if (!status) status = pool->workers[at].status;
    }
    return status;
}

#endif
