/* What the samples share. Each is a host function and a file of kernels, and checks its own result. */
#ifndef SAMPLE_H
#define SAMPLE_H

#include <stdint.h>
#include <string.h>

#include "es_layer.h"

typedef struct {
    es_layer layer;
    cl_program program;
    uint32_t seed;
} sample;

/* These end the process, with a message, when OpenCL fails. Nothing is released before it ends. */
void require(sample *s, cl_int status, const char *what);
cl_kernel kernel(sample *s, const char *name);
cl_mem buffer(sample *s, const void *initial, size_t bytes);
void pass(sample *s, cl_kernel kernel, cl_uint index, cl_mem memory);
void launch(sample *s, cl_kernel kernel, size_t global, size_t local);
void fetch(sample *s, cl_mem memory, void *into, size_t bytes);
void finish(sample *s);
void expect(long long got, long long wanted, const char *what, int index);

uint32_t random_below(sample *s, uint32_t limit);

#define REQUIRE_LAYER(s) require(s, CL_SUCCESS, "")

#endif
