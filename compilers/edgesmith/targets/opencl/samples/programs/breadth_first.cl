#define DEGREE 2
#define GRAPH __global const int *edges, __global int *depths, __global int *queue

/* `values` are where the frontier starts in the queue, and its depth. */
__kernel void visit(ES_TASK, GRAPH) {
    const int node = queue[1 + values.x + get_global_id(0)];
    for (int e = 0; e < DEGREE; e++) {
        const int next = edges[node * DEGREE + e];
        if (atomic_cmpxchg(&depths[next], -1, values.y + 1) == -1) queue[1 + atomic_inc(queue)] = next;
    }
}

void plan_level(ES_TASK, GRAPH) {
    const int frontier = queue[0] - values.x;
    if (!frontier) return;
    const int4 next = (int4)(queue[0], values.y + 1, 0, 0);
    ES_BEGIN_ENQUEUEING;
    ES_ENQUEUE_KERNEL(1, frontier, 1, values, visit(ES_PASS(values), edges, depths, queue));
    ES_ENQUEUE_KERNEL(0, 1, 1, next, plan_level(ES_PASS(next), edges, depths, queue));
    ES_END_ENQUEUEING;
}

__kernel void plan(ES_TASK, GRAPH) { plan_level(ES_PASS(values), edges, depths, queue); }
