/* Runs one sample: `samples NAME DEVICE native|lowered FILE.cl`.
 * With status 0 it prints "passed", or "missing" if the device lacks the feature; with 1, what went wrong.
 */
#include <stdio.h>
#include <stdlib.h>

#include "es_opencl.h"
#include "sample.h"

#define SAMPLE(name, feature) void name(sample *s);
#include "samples.def"
#undef SAMPLE

static const struct {
    const char *name;
    void (*run)(sample *s);
    unsigned feature;
} samples[] = {
#define SAMPLE(name, feature) {#name, name, feature},
#include "samples.def"
};

void require(sample *s, cl_int status, const char *what) {
    if (es_layer_check(&s->layer, status, what)) return;
    printf("OpenCL error %d in %s\n", (int)s->layer.error, s->layer.failed);
    exit(1);
}

void expect(long long got, long long wanted, const char *what, int index) {
    if (got == wanted) return;
    printf("%s %d is %lld, not %lld\n", what, index, got, wanted);
    exit(1);
}

cl_kernel kernel(sample *s, const char *name) {
    cl_int status;
    const cl_kernel made = clCreateKernel(s->program, name, &status);
    require(s, status, "clCreateKernel");
    return made;
}

cl_mem buffer(sample *s, const void *initial, size_t bytes) {
    cl_int status;
    const cl_mem made =
        clCreateBuffer(s->layer.context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, bytes, (void *)initial, &status);
    require(s, status, "clCreateBuffer");
    return made;
}

void pass(sample *s, cl_kernel kernel, cl_uint index, cl_mem memory) {
    REQUIRE_LAYER(s);
    require(s, clSetKernelArg(kernel, index, sizeof memory, &memory), "clSetKernelArg");
}

void launch(sample *s, cl_kernel kernel, size_t global, size_t local) {
    REQUIRE_LAYER(s);
    require(s, clEnqueueNDRangeKernel(s->layer.queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL),
            "clEnqueueNDRangeKernel");
}

void fetch(sample *s, cl_mem memory, void *into, size_t bytes) {
    require(s, clEnqueueReadBuffer(s->layer.queue, memory, CL_TRUE, 0, bytes, into, 0, NULL, NULL),
            "clEnqueueReadBuffer");
}

void finish(sample *s) { require(s, clFinish(s->layer.queue), "clFinish"); }

uint32_t random_below(sample *s, uint32_t limit) {
    s->seed = s->seed * 1664525u + 1013904223u;
    return (uint32_t)((uint64_t)s->seed * limit >> 32);
}

static void build(sample *s, const char *path) {
    static char text[1 << 16];
    FILE *file = fopen(path, "rb");
    const size_t bytes = file ? fread(text, 1, sizeof text, file) : 0;
    require(s, bytes && bytes < sizeof text ? CL_SUCCESS : CL_INVALID_VALUE, "reading the kernels");
    fclose(file);
    const char *source = text;
    cl_int status;
    s->program = clCreateProgramWithSource(s->layer.context, 1, &source, &bytes, &status);
    require(s, status, "clCreateProgramWithSource");
    status = clBuildProgram(s->program, 1, &s->layer.device, s->layer.options, NULL, NULL);
    if (status && !clGetProgramBuildInfo(s->program, s->layer.device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL))
        puts(text);
    require(s, status, "clBuildProgram");
}

int main(int argc, char **argv) {
    const size_t count = sizeof samples / sizeof *samples;
    size_t at = argc == 5 ? 0 : count;
    while (at < count && strcmp(samples[at].name, argv[1])) at++;
    if (at == count) {
        puts("usage: samples NAME DEVICE native|lowered FILE.cl");
        return 2;
    }
    sample s = {.seed = 1};
    cl_int status;
    const cl_device_id device = es_find_device(argv[2]);
    require(&s, device ? CL_SUCCESS : CL_DEVICE_NOT_FOUND, "choosing the device");
    const cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    require(&s, status, "clCreateContext");
    const cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    require(&s, status, "clCreateCommandQueue");

    const unsigned feature = strcmp(argv[3], "lowered") ? samples[at].feature : 0;
    es_layer_open(&s.layer, context, device, queue, feature);
    if (s.layer.native != feature) {
        puts("missing");
        return 0;
    }
    build(&s, argv[4]);
    samples[at].run(&s);
    finish(&s);
    puts("passed");
    es_layer_close(&s.layer);
    return 0;
}
