/* A minimal pool of POSIX threads that runs a step's parts. Threads spin between steps, since a step can
 * take less time than waking one does. Use your own scheduler where there is one. */
#ifndef ES_THREADS_H
#define ES_THREADS_H

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#define ES_MAX_THREADS 64
/* How often a waiting thread spins before it yields, in case the one that it waits for has no core. */
#define ES_SPINS 2000

struct es_pool;
struct es_worker {
    struct es_pool *pool;
    pthread_t thread;
    int part;
};

struct es_pool {
    _Alignas(64) atomic_uint round;
    int (*function)(void *arena, int step, int part); /* null ends the threads */
    void *arena;
    int step, threads;
    _Alignas(64) atomic_int running, status;
    _Alignas(64) struct es_worker workers[ES_MAX_THREADS];
};

static void *es_pool_work(void *argument) {
    const struct es_worker *const worker = argument;
    struct es_pool *const pool = worker->pool;
    for (unsigned round = 0;; round++) {
        for (unsigned spins = 0; atomic_load(&pool->round) == round; spins++)
            if (spins > ES_SPINS) sched_yield();
        if (!pool->function) return 0;
        const int status = pool->function(pool->arena, pool->step, worker->part);
        if (status) atomic_store(&pool->status, status);
        atomic_fetch_sub(&pool->running, 1);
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
    pool->function = function;
    pool->arena = arena;
    pool->step = step;
    atomic_store(&pool->status, 0);
    atomic_store(&pool->running, pool->threads - 1);
    atomic_fetch_add(&pool->round, 1);
    const int status = function(arena, step, 0);
    for (unsigned spins = 0; atomic_load(&pool->running); spins++)
        if (spins > ES_SPINS) sched_yield();
    return status ? status : atomic_load(&pool->status);
}

#endif
