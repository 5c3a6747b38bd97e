/* To link with a library that has only OpenCL 1.2, define this as 120: everything is then lowered. */
#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300
#endif
#include "es_layer.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A runtime uses host memory in place only if it is aligned to a page. */
#define PAGE 4096
/* These layouts, in 32-bit words, are those of es_ring and es_launch in es_layer.cl. */
enum { RING_CAPACITY = 2, RING_WORDS = 4 };
enum { LIST_COUNT, LIST_CAPACITY, LIST_FAILED, LIST_WORDS = 8 };
enum { LAUNCH_KERNEL, LAUNCH_GLOBAL, LAUNCH_LOCAL, LAUNCH_VALUES = 4, LAUNCH_WORDS = 8 };

int es_layer_check(es_layer *layer, cl_int status, const char *what) {
    if (status != CL_SUCCESS && layer->error == CL_SUCCESS) {
        layer->error = status;
        layer->failed = what;
    }
    return layer->error == CL_SUCCESS;
}

#ifdef CL_VERSION_3_0
#define NATIVELY(call) (call)
#else
#define NATIVELY(call) 0
#endif

/* Of "OpenCL 3.0 ...". */
static int major_version(cl_device_id device) {
    char version[1024] = "";
    clGetDeviceInfo(device, CL_DEVICE_VERSION, sizeof version, version, NULL);
    return atoi(version + strlen("OpenCL "));
}

#ifdef CL_VERSION_3_0
/* OpenCL 3 made each part of the 2.0 language optional. */
static unsigned optional_features(cl_device_id device) {
    static const struct {
        const char *name;
        unsigned feature;
    } known[] = {
        {"__opencl_c_pipes", ES_PIPES},
        {"__opencl_c_device_enqueue", ES_ENQUEUE},
        {"__opencl_c_work_group_collective_functions", ES_GROUP_FUNCTIONS},
        {"__opencl_c_atomic_scope_device", ES_ATOMICS},
        {"__opencl_c_generic_address_space", ES_GENERIC_POINTERS},
        {"__opencl_c_program_scope_global_variables", ES_PROGRAM_VARIABLES},
        {"__opencl_c_read_write_images", ES_READ_WRITE_IMAGES},
    };
    size_t bytes = 0;
    unsigned features = 0;
    clGetDeviceInfo(device, CL_DEVICE_OPENCL_C_FEATURES, 0, NULL, &bytes);
    cl_name_version *listed = malloc(bytes);
    if (listed && clGetDeviceInfo(device, CL_DEVICE_OPENCL_C_FEATURES, bytes, listed, NULL) == CL_SUCCESS)
        for (size_t i = 0; i < bytes / sizeof *listed; i++)
            for (size_t k = 0; k < sizeof known / sizeof *known; k++)
                if (!strcmp(listed[i].name, known[k].name)) features |= known[k].feature;
    free(listed);
    return features;
}

unsigned es_layer_features(cl_device_id device) {
    const int major = major_version(device);
    if (major < 2) return 0;
    unsigned features = ES_PIPES | ES_ENQUEUE | ES_GROUP_FUNCTIONS | ES_ATOMICS | ES_GENERIC_POINTERS |
                        ES_PROGRAM_VARIABLES | ES_READ_WRITE_IMAGES;
    if (major > 2) features = optional_features(device);

    cl_uint images = 0;
    clGetDeviceInfo(device, CL_DEVICE_IMAGE_SUPPORT, sizeof images, &images, NULL);
    if (!images) features &= ~(unsigned)ES_READ_WRITE_IMAGES;

    const cl_bitfield fine = CL_DEVICE_SVM_FINE_GRAIN_BUFFER | CL_DEVICE_SVM_ATOMICS;
    cl_bitfield svm = 0;
    clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof svm, &svm, NULL);
    if (svm & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER) features |= ES_SVM;
    if ((svm & fine) == fine && (features & ES_ATOMICS)) features |= ES_FINE_SVM;
    return features;
}

static void open_device_queue(es_layer *layer) {
    cl_uint bytes = 0;
    cl_int status;
    clGetDeviceInfo(layer->device, CL_DEVICE_QUEUE_ON_DEVICE_MAX_SIZE, sizeof bytes, &bytes, NULL);
    const cl_ulong properties[] = {
        CL_QUEUE_PROPERTIES,
        CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT,
        CL_QUEUE_SIZE, bytes < (1u << 20) ? bytes : 1u << 20, 0};
    layer->device_queue = clCreateCommandQueueWithProperties(layer->context, layer->device, properties, &status);
    es_layer_check(layer, status, "creating the device's queue");
}
#else
unsigned es_layer_features(cl_device_id device) { return (void)device, 0; }
static void open_device_queue(es_layer *layer) { (void)layer; }
#endif

void es_layer_open(es_layer *layer, cl_context context, cl_device_id device, cl_command_queue queue,
                   unsigned features) {
    const unsigned native = features & es_layer_features(device);
    *layer = (es_layer){.context = context, .device = device, .queue = queue, .native = native};
    /* Coarse-grained SVM needs nothing of the language. */
    const char *standard = !(native & ~(unsigned)ES_SVM) ? "1.2" : major_version(device) == 2 ? "2.0" : "3.0";
    snprintf(layer->options, sizeof layer->options, "-cl-std=CL%s%s%s%s%s", standard,
             native & (ES_SVM | ES_FINE_SVM) ? " -DES_NATIVE_SVM" : "",
             native & ES_FINE_SVM ? " -DES_NATIVE_FINE_SVM" : "", native & ES_PIPES ? " -DES_NATIVE_PIPES" : "",
             native & ES_ENQUEUE ? " -DES_NATIVE_ENQUEUE" : "");
    if (native & ES_ENQUEUE) open_device_queue(layer);
}

void es_layer_close(es_layer *layer) {
    if (layer->device_queue) clReleaseCommandQueue(layer->device_queue);
    layer->device_queue = NULL;
}

/* ---- Shared virtual memory. Lowered, it is a buffer over host memory, mapped while the host uses it. */

void es_svm_create(es_layer *layer, es_svm *svm, size_t bytes) {
    *svm = (es_svm){.bytes = bytes ? bytes : 1};
    if (layer->error) return;
    cl_int status = CL_OUT_OF_HOST_MEMORY;
    if (layer->native & (ES_SVM | ES_FINE_SVM)) {
        svm->host = NATIVELY(clSVMAlloc(
            layer->context,
            CL_MEM_READ_WRITE | (layer->native & ES_FINE_SVM ? CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_SVM_ATOMICS : 0),
            svm->bytes, 0));
        if (svm->host) status = CL_SUCCESS;
    } else if ((svm->block = calloc(svm->bytes + PAGE, 1))) {
        svm->host = (char *)svm->block + (PAGE - (uintptr_t)svm->block % PAGE);
        svm->buffer = clCreateBuffer(layer->context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, svm->bytes,
                                     svm->host, &status);
    }
    es_layer_check(layer, status, "allocating shared memory");
    es_svm_to_host(layer, svm);
}

es_svm es_svm_part(const es_svm *svm, size_t offset, size_t bytes) {
    return (es_svm){.host = (char *)svm->host + offset, .bytes = bytes, .offset = offset, .buffer = svm->buffer};
}

void es_svm_to_host(es_layer *layer, es_svm *svm) {
    if (layer->error || svm->mapped) return;
    const cl_bitfield access = CL_MAP_READ | CL_MAP_WRITE;
    cl_int status;
    if (layer->native & ES_FINE_SVM) {
        es_layer_check(layer, clFlush(layer->queue), "clFlush");
        return;
    }
    if (svm->buffer)
        clEnqueueMapBuffer(layer->queue, svm->buffer, CL_TRUE, access, svm->offset, svm->bytes, 0, NULL, NULL, &status);
    else
        status = NATIVELY(clEnqueueSVMMap(layer->queue, CL_TRUE, access, svm->host, svm->bytes, 0, NULL, NULL));
    svm->mapped = es_layer_check(layer, status, "mapping shared memory");
}

void es_svm_to_device(es_layer *layer, es_svm *svm) {
    if (!svm->mapped) return;
    svm->mapped = 0;
    es_layer_check(layer,
                   svm->buffer ? clEnqueueUnmapMemObject(layer->queue, svm->buffer, svm->host, 0, NULL, NULL)
                               : NATIVELY(clEnqueueSVMUnmap(layer->queue, svm->host, 0, NULL, NULL)),
                   "unmapping shared memory");
}

void es_svm_pointer_argument(es_layer *layer, cl_kernel kernel, cl_uint index, const es_svm *svm) {
    if (layer->error) return;
    es_layer_check(layer,
                   svm->buffer ? clSetKernelArg(kernel, index, sizeof svm->buffer, &svm->buffer)
                               : NATIVELY(clSetKernelArgSVMPointer(kernel, index, svm->host)),
                   "passing shared memory");
}

void es_svm_argument(es_layer *layer, cl_kernel kernel, cl_uint index, const es_svm *svm) {
    const cl_ulong address = (uintptr_t)svm->host;
    es_svm_pointer_argument(layer, kernel, index, svm);
    if (!layer->error)
        es_layer_check(layer, clSetKernelArg(kernel, index + 1, sizeof address, &address), "passing shared memory");
}

void es_svm_release(es_layer *layer, es_svm *svm) {
    if (!svm->host) return;
    es_svm_to_device(layer, svm);
    clFinish(layer->queue);
    if (svm->buffer) clReleaseMemObject(svm->buffer);
    if (svm->block)
        free(svm->block);
    else
        (void)NATIVELY(clSVMFree(layer->context, svm->host));
    *svm = (es_svm){0};
}

/* ---- Pipes. Lowered, one is a ring in a buffer, after a header that is padded to whole packets. */

cl_mem es_pipe_create(es_layer *layer, cl_uint packet_bytes, cl_uint packets) {
    const int fits = packet_bytes && packets && packets < 1u << 29;
    if (!es_layer_check(layer, fits ? CL_SUCCESS : CL_INVALID_VALUE, "the size of a pipe")) return NULL;
    cl_int status = CL_SUCCESS;
    cl_mem pipe;
    if (layer->native & ES_PIPES) {
        pipe = NATIVELY(clCreatePipe(layer->context, 0, packet_bytes, packets, NULL, &status));
    } else {
        const cl_uint header[RING_WORDS] = {[RING_CAPACITY] = packets};
        const size_t bytes = sizeof header + ((size_t)packets + 1) * packet_bytes;
        pipe = clCreateBuffer(layer->context, CL_MEM_READ_WRITE, bytes, NULL, &status);
        if (pipe) status = clEnqueueWriteBuffer(layer->queue, pipe, CL_TRUE, 0, sizeof header, header, 0, NULL, NULL);
    }
    es_layer_check(layer, status, "creating a pipe");
    return pipe;
}

/* ---- Device-side enqueue. Lowered, kernels append to a list of launches, which the host then runs. */

void es_family_create(es_layer *layer, es_family *family, const cl_kernel *kernels, cl_uint count,
                      cl_uint tasks, cl_uint capacity) {
    *family = (es_family){.kernels = kernels, .count = count, .tasks = tasks, .capacity = capacity};
    if (layer->error) return;
    const size_t bytes = (LIST_WORDS + (size_t)capacity * LAUNCH_WORDS) * sizeof(cl_int);
    cl_int status = CL_OUT_OF_HOST_MEMORY;
    if ((family->launches = calloc(bytes, 1)))
        family->list = clCreateBuffer(layer->context, CL_MEM_READ_WRITE, bytes, NULL, &status);
    es_layer_check(layer, status, "creating the list of launches");
    for (cl_uint at = 0; at < tasks && !layer->error; at++)
        es_layer_check(layer, clSetKernelArg(kernels[at], 0, sizeof family->list, &family->list), "passing the list");
}

static void launch(es_layer *layer, const es_family *family, cl_uint index, size_t global, size_t local,
                   const cl_int *values) {
    if (!es_layer_check(layer, index < family->count ? CL_SUCCESS : CL_INVALID_VALUE, "a kernel's index")) return;
    const cl_kernel kernel = family->kernels[index];
    cl_int status = index < family->tasks ? clSetKernelArg(kernel, 1, 4 * sizeof *values, values) : CL_SUCCESS;
    if (status == CL_SUCCESS)
        status = clEnqueueNDRangeKernel(layer->queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL);
    es_layer_check(layer, status, "launching a kernel");
}

/* Waits for the queue. */
static int fetch(es_layer *layer, es_family *family, size_t first_word, size_t words) {
    return !layer->error &&
           es_layer_check(layer,
                          clEnqueueReadBuffer(layer->queue, family->list, CL_TRUE, first_word * sizeof(cl_int),
                                              words * sizeof(cl_int), family->launches + first_word, 0, NULL, NULL),
                          "reading the list of launches");
}

void es_family_run(es_layer *layer, es_family *family, size_t global, size_t local, const cl_int values[4]) {
    if (layer->error) return;
    cl_int *list = family->launches;
    list[LIST_COUNT] = list[LIST_FAILED] = 0;
    list[LIST_CAPACITY] = (cl_int)family->capacity;
    es_layer_check(layer,
                   clEnqueueWriteBuffer(layer->queue, family->list, CL_FALSE, 0, LIST_WORDS * sizeof *list, list, 0,
                                        NULL, NULL),
                   "clearing the list of launches");
    launch(layer, family, 0, global, local, values);
    /* A native kernel is complete only when its descendants are, and leaves the list empty. */
    for (size_t done = 0; fetch(layer, family, 0, LIST_WORDS);) {
        const size_t count = (size_t)list[LIST_COUNT];
        es_layer_check(layer, list[LIST_FAILED] ? CL_OUT_OF_RESOURCES : CL_SUCCESS, "enqueueing from the device");
        if (count == done || !fetch(layer, family, LIST_WORDS + done * LAUNCH_WORDS, (count - done) * LAUNCH_WORDS))
            break;
        for (; done < count; done++) {
            const cl_int *asked = list + LIST_WORDS + done * LAUNCH_WORDS;
            launch(layer, family, (cl_uint)asked[LAUNCH_KERNEL], (size_t)asked[LAUNCH_GLOBAL],
                   (size_t)asked[LAUNCH_LOCAL], asked + LAUNCH_VALUES);
        }
    }
    if (layer->error) clFinish(layer->queue); /* the write above may still be reading `list` */
}

void es_family_release(es_family *family) {
    if (family->list) clReleaseMemObject(family->list);
    free(family->launches);
    *family = (es_family){0};
}
