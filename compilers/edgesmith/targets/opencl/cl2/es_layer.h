/* Shared virtual memory, pipes and device-side enqueue: native where the device has them, and
 * lowered to OpenCL 1.2 buffers and host launches where it has not. es_layer.cl is the kernels' half.
 *
 * The first failure stays in `error`, and later calls do nothing, so a caller checks once, at the end.
 */
#ifndef ES_LAYER_H
#define ES_LAYER_H

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

enum {
    ES_SVM = 1,      /* coarse-grained: host and device take turns */
    ES_FINE_SVM = 2, /* fine-grained, with atomics; ask for one kind of SVM or the other */
    ES_PIPES = 4,
    ES_ENQUEUE = 8,
    /* These are only detected, never lowered. */
    ES_GROUP_FUNCTIONS = 16,
    ES_ATOMICS = 32,
    ES_GENERIC_POINTERS = 64,
    ES_PROGRAM_VARIABLES = 128,
    ES_READ_WRITE_IMAGES = 256
};

typedef struct {
    cl_context context;
    cl_device_id device;
    cl_command_queue queue; /* in order */
    cl_command_queue device_queue;
    unsigned native;   /* the features in use that the device runs itself */
    char options[112]; /* for clBuildProgram */
    cl_int error;
    const char *failed; /* what gave the error */
} es_layer;

/* The features that a device has. */
unsigned es_layer_features(cl_device_id device);
/* Those of `features` that the device has are native. All others are lowered. */
void es_layer_open(es_layer *layer, cl_context context, cl_device_id device, cl_command_queue queue,
                   unsigned features);
void es_layer_close(es_layer *layer);
/* Keeps the first error, and returns whether there has been none. */
int es_layer_check(es_layer *layer, cl_int status, const char *what);

/* Memory that keeps one host address for life, so that it may hold pointers into itself. */
typedef struct {
    void *host;
    size_t bytes;
    size_t offset; /* of a part, in the whole */
    cl_mem buffer; /* when lowered */
    void *block;   /* when lowered: the allocation that `host` lies in */
    int mapped;
} es_svm;

/* The host may use it at once. */
void es_svm_create(es_layer *layer, es_svm *svm, size_t bytes);
/* Some of its bytes, to pass between host and device by themselves while the device has the rest. */
es_svm es_svm_part(const es_svm *svm, size_t offset, size_t bytes);
/* Call before enqueueing a kernel that uses it. */
void es_svm_to_device(es_layer *layer, es_svm *svm);
/* Waits for the queue, except with native fine-grained SVM, where the host may work beside a kernel. */
void es_svm_to_host(es_layer *layer, es_svm *svm);
/* Sets one plain `__global` pointer. */
void es_svm_pointer_argument(es_layer *layer, cl_kernel kernel, cl_uint index, const es_svm *svm);
/* Sets the two arguments that ES_SVM_PARAMETER declares. */
void es_svm_argument(es_layer *layer, cl_kernel kernel, cl_uint index, const es_svm *svm);
void es_svm_release(es_layer *layer, es_svm *svm);

/* Pass it with clSetKernelArg, and end it with clReleaseMemObject. */
cl_mem es_pipe_create(es_layer *layer, cl_uint packet_bytes, cl_uint packets);

/* Kernels that enqueue one another. The caller sets all their arguments but those of ES_TASK. */
typedef struct {
    const cl_kernel *kernels; /* by the index that ES_ENQUEUE_KERNEL gives; the first is the root */
    cl_uint count;
    cl_uint tasks;    /* how many of the first kernels begin with ES_TASK */
    cl_uint capacity; /* the most launches that the device may ask for in one run */
    cl_mem list;
    cl_int *launches; /* the host's copy of the list */
} es_family;

void es_family_create(es_layer *layer, es_family *family, const cl_kernel *kernels, cl_uint count,
                      cl_uint tasks, cl_uint capacity);
/* Runs the root, and waits for all that descends from it. */
void es_family_run(es_layer *layer, es_family *family, size_t global, size_t local, const cl_int values[4]);
void es_family_release(es_family *family);

#ifdef __cplusplus
}
#endif
#endif
