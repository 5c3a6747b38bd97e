/* Breadth-first search of a random graph. The device sizes each level's launch to its frontier. */
#include "sample.h"

enum { NODES = 512, DEGREE = 2 };

void breadth_first(sample *s) {
    cl_int edges[NODES][DEGREE], depths[NODES], wanted[NODES];
    for (int node = 0; node < NODES; node++) {
        depths[node] = wanted[node] = node ? -1 : 0;
        for (int e = 0; e < DEGREE; e++) edges[node][e] = (cl_int)random_below(s, NODES);
    }
    int order[NODES] = {0}, reached = 1;
    for (int at = 0; at < reached; at++)
        for (int e = 0; e < DEGREE; e++) {
            const int next = edges[order[at]][e];
            if (wanted[next] >= 0) continue;
            wanted[next] = wanted[order[at]] + 1;
            order[reached++] = next;
        }

    const cl_int queue[1 + NODES] = {1, 0}; /* its length, then its nodes */
    const cl_mem shared[3] = {buffer(s, edges, sizeof edges), buffer(s, depths, sizeof depths),
                              buffer(s, queue, sizeof queue)};
    const cl_kernel kernels[2] = {kernel(s, "plan"), kernel(s, "visit")};
    for (int k = 0; k < 2; k++)
        for (cl_uint i = 0; i < 3; i++) pass(s, kernels[k], 2 + i, shared[i]);
    es_family family;
    es_family_create(&s->layer, &family, kernels, 2, 2, 2 * NODES);
    es_family_run(&s->layer, &family, 1, 1, (cl_int[4]){0});
    fetch(s, shared[1], depths, sizeof depths);
    for (int node = 0; node < NODES; node++) expect(depths[node], wanted[node], "the depth of node", node);
    es_family_release(&family);
}
