#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include "es_opencl.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_PLATFORMS = 16, MAX_PATH = 4096, MAX_NAME = 256, MAX_QUEUED_STEPS = 1024 };

static int fail(struct es_session *session, int status, const char *what, const char *detail) {
    snprintf(session->error, sizeof session->error, "%.200s%.1800s", what, detail);
    return status;
}

static int fail_call(struct es_session *session, const char *what, cl_int code) {
    snprintf(session->error, sizeof session->error, "OpenCL error %d in %.200s", code, what);
    return ES_FAILED;
}

#define CHECK(what, call)                                                    \
    do {                                                                     \
        const cl_int result = (call);                                        \
        if (result != CL_SUCCESS) return fail_call(session, (what), result); \
    } while (0)

static int layer_status(struct es_session *session) {
    return session->layer.error ? fail_call(session, session->layer.failed, session->layer.error) : ES_OK;
}

int es_devices(cl_device_id devices[ES_MAX_DEVICES]) {
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0, total = 0;
    if (clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS) return 0;
    for (cl_uint at = 0; at < platform_count && at < MAX_PLATFORMS && total < ES_MAX_DEVICES; at++) {
        cl_uint count = 0;
        if (!clGetDeviceIDs(platforms[at], CL_DEVICE_TYPE_ALL, ES_MAX_DEVICES - total, devices + total, &count))
            total += count;
    }
    return total < ES_MAX_DEVICES ? (int)total : ES_MAX_DEVICES;
}

static int contains(const char *text, const char *part) {
    for (; *text; text++) {
        size_t at = 0;
        while (part[at] && tolower((unsigned char)text[at]) == tolower((unsigned char)part[at])) at++;
        if (!part[at]) return 1;
    }
    return 0;
}

cl_device_id es_find_device(const char *choice) {
    cl_device_id devices[ES_MAX_DEVICES];
    const int count = es_devices(devices), is_any = !choice || !*choice;
    /* A longer number is part of a name, such as 4090. */
    if (!is_any && strlen(choice) <= 2 && !choice[strspn(choice, "0123456789")])
        return atoi(choice) < count ? devices[atoi(choice)] : NULL;
    for (int at = 0; at < count; at++) {
        char name[MAX_NAME] = "";
        cl_device_type type = 0;
        clGetDeviceInfo(devices[at], CL_DEVICE_NAME, sizeof name, name, NULL);
        clGetDeviceInfo(devices[at], CL_DEVICE_TYPE, sizeof type, &type, NULL);
        if (is_any ? (type & CL_DEVICE_TYPE_GPU) != 0 : contains(name, choice)) return devices[at];
    }
    return is_any && count ? devices[0] : NULL;
}

int es_has_mma(cl_device_id device) {
    const cl_device_info compute_capability = 0x4000; /* of cl_nv_device_attribute_query */
    cl_uint vendor = 0, major = 0;
    char version[MAX_NAME] = "";
    clGetDeviceInfo(device, CL_DEVICE_VENDOR_ID, sizeof vendor, &vendor, NULL);
    clGetDeviceInfo(device, CL_DEVICE_VERSION, sizeof version, version, NULL);
    /* Other drivers for these GPUs take no PTX. */
    if (vendor != 0x10de || !strstr(version, " CUDA")) return 0;
    clGetDeviceInfo(device, compute_capability, sizeof major, &major, NULL);
    return major >= 8;
}

/* The whole file and a closing zero, or NULL. */
static char *read_file(const char *folder, const char *name, size_t *size) {
    char path[MAX_PATH], *content = NULL;
    snprintf(path, sizeof path, "%s/%s", folder ? folder : ".", name);
    FILE *file = fopen(path, "rb");
    if (!file) return NULL;
    const long length = fseek(file, 0, SEEK_END) ? -1 : ftell(file);
    rewind(file);
    if (length >= 0 && (content = malloc((size_t)length + 1))) {
        *size = fread(content, 1, (size_t)length, file);
        content[*size] = 0;
    }
    fclose(file);
    return content;
}

/* FNV-1a. */
static cl_ulong hash(cl_ulong state, const void *data, size_t size) {
    for (size_t at = 0; at < size; at++) state = (state ^ ((const unsigned char *)data)[at]) * 0x100000001b3u;
    return state;
}

static cl_ulong program_key(cl_device_id device, const char *source) {
    const cl_device_info facts[] = {CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION};
    cl_ulong key = hash(0xcbf29ce484222325u, source, strlen(source));
    for (size_t at = 0; at < sizeof facts / sizeof *facts; at++) {
        char text[MAX_NAME] = "";
        clGetDeviceInfo(device, facts[at], sizeof text, text, NULL);
        key = hash(key, text, strlen(text) + 1);
    }
    return key;
}

/* A cached file is a binary and then its hash, since drivers may crash on a damaged one. */
static cl_program load_binary(struct es_session *session, const char *cache, const char *name, cl_ulong key) {
    size_t size = 0;
    char *content = read_file(cache, name, &size);
    cl_program program = NULL;
    if (content && size > sizeof key) {
        size -= sizeof key;
        const cl_ulong sum = hash(key, content, size);
        const unsigned char *binary = (const unsigned char *)content;
        if (!memcmp(content + size, &sum, sizeof sum))
            program = clCreateProgramWithBinary(session->context, 1, &session->device, &size, &binary, NULL, NULL);
    }
    free(content);
    return program;
}

/* A cache that cannot be written only costs time. */
static void save_binary(cl_program program, const char *cache, const char *name, cl_ulong key) {
    char path[MAX_PATH], partial[MAX_PATH + 64];
    size_t size = 0;
    if (clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL) || !size) return;
    unsigned char *binary = malloc(size);
    snprintf(path, sizeof path, "%s/%s", cache, name);
    snprintf(partial, sizeof partial, "%s.%lx-%p", path, (unsigned long)clock(), (void *)binary);
    const int has_binary = binary && !clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL);
    FILE *file = has_binary ? fopen(partial, "wb") : NULL;
    if (file) {
        const cl_ulong sum = hash(key, binary, size);
        const int is_whole = fwrite(binary, size, 1, file) && fwrite(&sum, sizeof sum, 1, file);
        if (fclose(file) || !is_whole || rename(partial, path)) remove(partial);
    }
    free(binary);
}

static int fail_build(struct es_session *session, cl_program program) {
    size_t size = 0;
    clGetProgramBuildInfo(program, session->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log) clGetProgramBuildInfo(program, session->device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    fail(session, ES_FAILED, "The device's compiler refused the kernels: ", log ? log : "");
    free(log);
    return ES_FAILED;
}

/* Builds the session's program or its narrow program, unless that has been done. */
static int build_program(struct es_session *session, cl_program *program, const char *source, const char *cache) {
    if (*program) return ES_OK;
    cl_device_fp_config floats = 0;
    clGetDeviceInfo(session->device, CL_DEVICE_SINGLE_FP_CONFIG, sizeof floats, &floats, NULL);
    /* Without ES_ROUNDED_DIVISION, the kernels correct the device's quotients and roots themselves. */
    const char *const rounded = " -cl-fp32-correctly-rounded-divide-sqrt -DES_ROUNDED_DIVISION";
    const char *const ptx = " -DES_PTX -cl-nv-maxrregcount=128 -DES_RELAYS";
    const int is_narrow = program == &session->narrow_program;
    char flags[MAX_NAME];
    snprintf(flags, sizeof flags, "%s -w%s%s%s", session->layer.options,
             floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT ? rounded : "", floats & CL_FP_FMA ? "" : " -DES_NO_FMA",
             is_narrow ? " -DES_FEWER_ITEMS" : es_has_mma(session->device) ? ptx : "");
    const cl_ulong key = hash(program_key(session->device, source), flags, strlen(flags));
    char name[32];
    snprintf(name, sizeof name, "%016llx.bin", (unsigned long long)key);
    if (cache && (*program = load_binary(session, cache, name, key))) {
        session->used_cache = !clBuildProgram(*program, 1, &session->device, flags, NULL, NULL);
        if (session->used_cache) return ES_OK;
        clReleaseProgram(*program);
    }
    cl_int code;
    *program = clCreateProgramWithSource(session->context, 1, &source, NULL, &code);
    CHECK("clCreateProgramWithSource", code);
    if (clBuildProgram(*program, 1, &session->device, flags, NULL, NULL)) return fail_build(session, *program);
    if (cache) save_binary(*program, cache, name, key);
    return ES_OK;
}

static int make_buffers(struct es_session *session, const char *folder) {
    const struct es_model *model = session->model;
    size_t size = 0;
    cl_int code = CL_SUCCESS;
    char *weights = read_file(folder, model->weights_file, &size);
    if (weights && size == model->weights_bytes)
        session->weights =
            clCreateBuffer(session->context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, size, weights, &code);
    free(weights);
    CHECK("allocating the weights", code);
    if (!session->weights) return fail(session, ES_BAD_FILE, "Missing or of the wrong size: ", model->weights_file);
    if (model->features & ES_SVM) {
        es_svm_create(&session->layer, &session->shared, model->arena_bytes);
        es_svm_to_device(&session->layer, &session->shared);
    } else {
        session->arena = clCreateBuffer(session->context, CL_MEM_READ_WRITE, model->arena_bytes, NULL, &code);
        CHECK("allocating the arena", code);
    }
    if (model->pipe_packets) session->pipe = es_pipe_create(&session->layer, sizeof(cl_uint4), model->pipe_packets);
    return layer_status(session);
}

/* The arena, and then the weights. */
static int pass_buffers(struct es_session *session, cl_kernel kernel, cl_uint index) {
    if (session->arena) CHECK("passing the arena", clSetKernelArg(kernel, index, sizeof(cl_mem), &session->arena));
    else es_svm_pointer_argument(&session->layer, kernel, index, &session->shared);
    CHECK("passing the weights", clSetKernelArg(kernel, index + 1, sizeof(cl_mem), &session->weights));
    return layer_status(session);
}

static int pass_offsets(struct es_session *session, cl_kernel kernel, int index, const struct es_launch *launch) {
    const cl_int *offsets = session->model->offsets + launch->first_offset;
    for (int next = 0; next < launch->offset_count; next++)
        CHECK(launch->kernel, clSetKernelArg(kernel, index + next, sizeof(cl_int), offsets + next));
    return ES_OK;
}

/* Its offsets and its sizes. */
static int argument_count(const struct es_launch *launch) {
    return launch->offset_count + (launch->use_count ? launch->use_count - 2 : 0);
}

static int make_relay(struct es_session *session, int at) {
    const struct es_launch *launch = &session->model->launches[at];
    if (!launch->relay || session->narrow_program || !es_has_mma(session->device)) return ES_OK;
    cl_uint zero = 0;
    cl_int code = CL_SUCCESS;
    if (!session->ended)
        session->ended = clCreateBuffer(session->context, CL_MEM_COPY_HOST_PTR, sizeof zero, &zero, &code);
    CHECK("allocating a counter", code);
    const cl_kernel kernel = session->relays[at] = clCreateKernel(session->program, launch->relay, &code);
    CHECK(launch->relay, code);
    CHECK(launch->relay, clSetKernelArg(kernel, 2, sizeof(cl_mem), &session->ended));
    int status = pass_offsets(session, kernel, 3, launch);
    if (!status) status = pass_offsets(session, kernel, 3 + argument_count(launch), launch + 1);
    return status ? status : pass_buffers(session, kernel, 0);
}

/* The root enqueues work-groups of their full sizes. */
static int is_rooted(struct es_session *session) {
    return session->model->features & ES_ENQUEUE && !session->narrow_program;
}

static int make_root(struct es_session *session) {
    const cl_uint count = (cl_uint)session->model->launch_count;
    cl_int code;
    session->kernels[0] = clCreateKernel(session->program, "es_root", &code);
    CHECK("es_root", code);
    es_family_create(&session->layer, &session->family, session->kernels, 1 + count, 1, count);
    return pass_buffers(session, session->kernels[0], 2);
}

static size_t device_limit(struct es_session *session) {
    size_t most = 0;
    clGetDeviceInfo(session->device, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof most, &most, NULL);
    return most;
}

/* Makes a launch's kernel from one of the programs, and gives it as many of its work-items as the device allows it.
 * That may be fewer than the device's own limit, if the kernel needs many registers. */
static int take_kernel(struct es_session *session, int at, cl_program *program, const char *source, const char *cache) {
    const struct es_launch *launch = &session->model->launches[at];
    const int status = build_program(session, program, source, cache);
    if (status) return status;
    cl_kernel *const kernel = &session->kernels[1 + at];
    cl_int code;
    if (*kernel) clReleaseKernel(*kernel);
    *kernel = clCreateKernel(*program, launch->kernel, &code);
    CHECK(launch->kernel, code);
    size_t most = device_limit(session);
    /* NVIDIA's driver reports 256 for every kernel, though its compiler has fitted the registers to the size. */
    if (program != &session->program || !es_has_mma(session->device))
        CHECK(launch->kernel,
              clGetKernelWorkGroupInfo(*kernel, session->device, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, NULL));
    session->work_items[at] = most < (size_t)launch->work_items ? most : (size_t)launch->work_items;
    return ES_OK;
}

static int is_narrowed(struct es_session *session, int at) {
    return session->work_items[at] < (size_t)session->model->launches[at].work_items;
}

static int make_kernel(struct es_session *session, int at, int may_fit, const char *source, const char *cache) {
    const struct es_launch *launch = &session->model->launches[at];
    int status = may_fit ? take_kernel(session, at, &session->program, source, cache) : ES_OK;
    if (!status && is_narrowed(session, at)) status = take_kernel(session, at, &session->narrow_program, source, cache);
    if (status) return status;
    const cl_kernel kernel = session->kernels[1 + at];
    cl_ulong local_bytes = 0, most_local_bytes = 0;
    clGetDeviceInfo(session->device, CL_DEVICE_LOCAL_MEM_SIZE, sizeof most_local_bytes, &most_local_bytes, NULL);
    clGetKernelWorkGroupInfo(kernel, session->device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local_bytes, &local_bytes, NULL);
    if (local_bytes > most_local_bytes)
        return fail(session, ES_NO_DEVICE, "The device has too little local memory for ", launch->kernel);
    CHECK(launch->kernel, clSetKernelArg(kernel, 2, sizeof(cl_int), &launch->first_group));
    if ((status = pass_offsets(session, kernel, 3, launch))) return status;
    if (launch->has_pipe)
        CHECK(launch->kernel, clSetKernelArg(kernel, 3 + launch->offset_count, sizeof(cl_mem), &session->pipe));
    return pass_buffers(session, kernel, 0);
}

static int make_queues(struct es_session *session, cl_command_queue *queues, cl_command_queue_properties kind) {
    for (int at = 0; at < session->model->queue_count; at++) {
        cl_int code = CL_SUCCESS;
        if (!queues[at]) queues[at] = clCreateCommandQueue(session->context, session->device, kind, &code);
        CHECK("clCreateCommandQueue", code);
    }
    return ES_OK;
}

/* Sizes start at their least, and nothing has been stored or passed. */
static int make_sizes(struct es_session *session) {
    const int ranges = session->model->range_count, extents = session->model->extent_count;
    if (!(session->sizes = malloc((2 * (ranges + extents) + 1) * sizeof(cl_int)))) return 0;
    session->stored_sizes = session->sizes + ranges;
    session->extents = session->stored_sizes + ranges;
    session->passed_extents = session->extents + extents;
    for (int at = 0; at < 2 * (ranges + extents); at++)
        session->sizes[at] = at < ranges ? session->model->ranges[at].low : CL_INT_MIN;
    return 1;
}

static int clear_state(struct es_session *session) {
    const struct es_span span = {0, session->model->state_bytes};
    void *state;
    const int status = es_map(session, span, &state);
    if (status || !state) return status;
    memset(state, 0, span.bytes);
    return es_unmap(session, span, state);
}

int es_open(struct es_session *session, const struct es_model *model, const struct es_options *options) {
    const struct es_options usual = {NULL, NULL, NULL};
    options = options ? options : &usual;
    memset(session, 0, sizeof *session);
    session->model = model;
    if (!(session->device = es_find_device(options->device)))
        return fail(session, ES_NO_DEVICE, "There is no OpenCL device ", options->device ? options->device : "");
    cl_device_fp_config doubles = 0;
    clGetDeviceInfo(session->device, CL_DEVICE_DOUBLE_FP_CONFIG, sizeof doubles, &doubles, NULL);
    if (model->uses_double && !doubles)
        return fail(session, ES_NO_DEVICE, "The model computes in float64, which the device lacks", "");
    cl_int code;
    session->context = clCreateContext(NULL, 1, &session->device, NULL, NULL, &code);
    CHECK("clCreateContext", code);
    session->kernels = calloc(model->launch_count + 1, sizeof(cl_kernel));
    session->events = calloc(model->launch_count + 1, sizeof(cl_event));
    session->work_items = calloc(model->launch_count + 1, sizeof(size_t));
    session->relays = calloc(model->launch_count + 1, sizeof(cl_kernel));
    if (!session->kernels || !session->events || !session->work_items || !session->relays || !make_sizes(session))
        return fail(session, ES_FAILED, "Out of memory", "");
    int status = make_queues(session, session->queues, 0);
    if (status) return status;
    es_layer_open(&session->layer, session->context, session->device, session->queues[0], model->features);
    size_t size;
    char *source = read_file(options->folder, model->kernels_file, &size);
    if (!source) return fail(session, ES_BAD_FILE, "Missing: ", model->kernels_file);
    /* A compiler may refuse a whole program in which one kernel requires more work-items than the device has. */
    int may_fit = 1;
    for (int at = 0; at < model->launch_count; at++)
        may_fit &= (size_t)model->launches[at].work_items <= device_limit(session);
    status = make_buffers(session, options->folder);
    for (int at = 0; at < model->launch_count && !status; at++)
        status = make_kernel(session, at, may_fit, source, options->cache);
    free(source);
    for (int at = 0; at < model->launch_count && !status; at++) status = make_relay(session, at);
    if (!status && is_rooted(session)) status = make_root(session);
    if (!status) status = clear_state(session);
    return status ? status : es_reset(session);
}

void es_close(struct es_session *session) {
    es_svm_release(&session->layer, &session->shared);
    es_family_release(&session->family);
    es_layer_close(&session->layer);
    for (int at = 0; session->kernels && at <= session->model->launch_count; at++)
        if (session->kernels[at]) clReleaseKernel(session->kernels[at]);
    for (int at = 0; session->relays && at < session->model->launch_count; at++)
        if (session->relays[at]) clReleaseKernel(session->relays[at]);
    for (int at = 0; at < ES_MAX_QUEUES; at++) {
        if (session->queues[at]) clReleaseCommandQueue(session->queues[at]);
        if (session->timed_queues[at]) clReleaseCommandQueue(session->timed_queues[at]);
    }
    if (session->arena) clReleaseMemObject(session->arena);
    if (session->ended) clReleaseMemObject(session->ended);
    if (session->pipe) clReleaseMemObject(session->pipe);
    if (session->weights) clReleaseMemObject(session->weights);
    if (session->program) clReleaseProgram(session->program);
    if (session->narrow_program) clReleaseProgram(session->narrow_program);
    if (session->context) clReleaseContext(session->context);
    free(session->kernels);
    free(session->relays);
    free(session->work_items);
    free(session->events);
    free(session->sizes);
    memset(session, 0, sizeof *session);
}

int es_map(struct es_session *session, struct es_span span, void **data) {
    *data = NULL;
    if (!span.bytes) return ES_OK;
    if (session->arena) {
        cl_int code;
        *data = clEnqueueMapBuffer(session->queues[0], session->arena, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                                   span.offset, span.bytes, 0, NULL, NULL, &code);
        CHECK("es_map", code);
        return ES_OK;
    }
    es_svm part = es_svm_part(&session->shared, span.offset, span.bytes);
    es_svm_to_host(&session->layer, &part);
    *data = part.host;
    return layer_status(session);
}

int es_unmap(struct es_session *session, struct es_span span, void *data) {
    if (!span.bytes) return ES_OK;
    session->knows_kept_sizes &= span.offset >= session->model->state_bytes;
    if (session->arena) {
        CHECK("es_unmap", clEnqueueUnmapMemObject(session->queues[0], session->arena, data, 0, NULL, NULL));
    } else {
        es_svm part = es_svm_part(&session->shared, span.offset, span.bytes);
        part.mapped = 1;
        es_svm_to_device(&session->layer, &part);
    }
    CHECK("es_unmap", clFinish(session->queues[0]));
    return layer_status(session);
}

/* Copies into the span from `from`, or else out of it to `to`. */
static int copy_mapped(struct es_session *session, struct es_span span, const void *from, void *to) {
    void *place;
    const int status = es_map(session, span, &place);
    if (status) return status;
    memcpy(from ? place : to, from ? from : place, span.bytes);
    return es_unmap(session, span, place);
}

int es_write(struct es_session *session, struct es_span span, const void *data) {
    if (!span.bytes) return ES_OK;
    session->knows_kept_sizes &= span.offset >= session->model->state_bytes;
    if (!session->arena) return copy_mapped(session, span, data, NULL);
    CHECK("es_write", clEnqueueWriteBuffer(session->queues[0], session->arena, CL_TRUE, span.offset, span.bytes,
                                           data, 0, NULL, NULL));
    /* A blocking write only frees `data`; the other queues must also see its result. */
    CHECK("es_write", clFinish(session->queues[0]));
    return ES_OK;
}

int es_read(struct es_session *session, struct es_span span, void *data) {
    if (!span.bytes) return ES_OK;
    if (!session->arena) return copy_mapped(session, span, NULL, data);
    CHECK("es_read", clEnqueueReadBuffer(session->queues[0], session->arena, CL_TRUE, span.offset, span.bytes, data,
                                         0, NULL, NULL));
    return ES_OK;
}

static int clear_status(struct es_session *session) {
    const cl_int zero = 0;
    const struct es_span span = {(size_t)session->model->status, sizeof zero};
    return session->model->status < 0 ? ES_OK : es_write(session, span, &zero);
}

int es_reset(struct es_session *session) {
    for (const struct es_initial *each = session->model->initials; each->span.bytes; each++) {
        void *state;
        int status = es_map(session, each->span, &state);
        if (status) return status;
        CHECK("es_reset", clEnqueueReadBuffer(session->queues[0], session->weights, CL_TRUE, each->source,
                                              each->span.bytes, state, 0, NULL, NULL));
        if ((status = es_unmap(session, each->span, state))) return status;
    }
    return clear_status(session);
}

static struct es_span size_span(const struct es_range *range) { return (struct es_span){range->offset, sizeof(cl_int)}; }

void es_set_sizes(struct es_session *session, const cl_int *sizes) {
    for (int at = 0; at < session->model->range_count; at++) {
        if (session->model->ranges[at].kind == ES_GIVEN_SIZE) session->sizes[at] = *sizes++;
        if (session->model->ranges[at].kind == ES_LAST_ROW_SIZE) session->sizes[at] = 0;
    }
}

void es_last_row_only(struct es_session *session) {
    for (int at = 0; at < session->model->range_count; at++)
        if (session->model->ranges[at].kind == ES_LAST_ROW_SIZE) session->sizes[at] = 1;
}

/* Brings the sizes and the extents up to date for the next run. */
static int find_extents(struct es_session *session) {
    const struct es_model *model = session->model;
    for (int at = 0; at < model->range_count && !session->knows_kept_sizes; at++) {
        if (model->ranges[at].kind != ES_KEPT_SIZE) continue;
        const int status = es_read(session, size_span(&model->ranges[at]), &session->sizes[at]);
        if (status) return status;
        session->stored_sizes[at] = session->sizes[at];
    }
    session->knows_kept_sizes = 1;
    if (model->range_count) model->find_extents(session->sizes, session->extents);
    return ES_OK;
}

int es_size(struct es_session *session, int index, cl_int *size) {
    const int status = find_extents(session);
    *size = session->sizes[index];
    return status;
}

/* The live bytes of port number `port`, which counts the inputs and then the outputs. */
static struct es_span live_span(struct es_session *session, const cl_int *extents, int port, struct es_span whole) {
    if (!session->model->range_count) return whole;
    const int *const uses = session->model->extent_uses + 2 * port;
    const cl_int first = extents[uses[0]], stop = extents[uses[1]];
    const int fits = 0 <= first && first < stop && (size_t)stop <= whole.bytes;
    return (struct es_span){whole.offset + (fits ? first : 0), fits ? stop - first : 0};
}

int es_write_input(struct es_session *session, int index, const void *data) {
    const int status = find_extents(session);
    const struct es_span whole = session->model->inputs[index], span = live_span(session, session->extents, index, whole);
    return status ? status : es_write(session, span, (const char *)data + (span.offset - whole.offset));
}

int es_read_output(struct es_session *session, int index, void *data) {
    const struct es_span whole = session->model->outputs[index];
    const struct es_span span = live_span(session, session->passed_extents, session->model->input_count + index, whole);
    return es_read(session, span, (char *)data + (span.offset - whole.offset));
}

/* The work-groups of a launch in this run. */
struct groups {
    cl_int first, count;
};

static struct groups groups_of(struct es_session *session, const struct es_launch *launch) {
    if (!launch->use_count) return (struct groups){launch->first_group, launch->groups};
    const int *const uses = session->model->extent_uses + launch->first_use;
    const cl_int first = session->extents[uses[0]], stop = session->extents[uses[1]];
    return (struct groups){first, stop > first ? stop - first : 0};
}

static int has_changed(struct es_session *session, const struct es_launch *launch) {
    for (int next = 0; next < launch->use_count; next++) {
        const int extent = session->model->extent_uses[launch->first_use + next];
        if (session->extents[extent] != session->passed_extents[extent]) return 1;
    }
    return 0;
}

/* `index` is that of the launch's first offset among the kernel's arguments. */
static int pass_sizes(struct es_session *session, cl_kernel kernel, int index, const struct es_launch *launch) {
    for (int next = 2; next < launch->use_count; next++) {
        const cl_int *const size = &session->extents[session->model->extent_uses[launch->first_use + next]];
        CHECK(launch->kernel, clSetKernelArg(kernel, index + launch->offset_count + next - 2, sizeof *size, size));
    }
    return ES_OK;
}

static int resize_launch(struct es_session *session, int at) {
    const struct es_launch *launch = &session->model->launches[at], *next = launch + 1;
    const struct groups own = groups_of(session, launch);
    const cl_kernel relay = session->relays[at];
    int status = ES_OK;
    if (has_changed(session, launch)) {
        CHECK(launch->kernel, clSetKernelArg(session->kernels[1 + at], 2, sizeof own.first, &own.first));
        status = pass_sizes(session, session->kernels[1 + at], 3, launch);
    }
    if (status || !relay || !(has_changed(session, launch) || has_changed(session, next))) return status;
    const int middle = 3 + argument_count(launch), end = middle + argument_count(next);
    const cl_int groups[] = {own.first, own.count, groups_of(session, next).first};
    for (int each = 0; each < 3; each++)
        CHECK(launch->relay, clSetKernelArg(relay, end + each, sizeof *groups, groups + each));
    status = pass_sizes(session, relay, 3, launch);
    return status ? status : pass_sizes(session, relay, middle, next);
}

/* Writes the sizes that differ from the arena's. */
static int store_sizes(struct es_session *session) {
    for (int at = 0; at < session->model->range_count; at++) {
        const struct es_range *range = &session->model->ranges[at];
        if (range->kind == ES_SUM_SIZE || session->sizes[at] == session->stored_sizes[at]) continue;
        const int status = es_write(session, size_span(range), &session->sizes[at]);
        if (status) return status;
        session->stored_sizes[at] = session->sizes[at];
    }
    return ES_OK;
}

/* Checks a run's sizes, and only then hands them to the device and the kernels. */
static int apply_sizes(struct es_session *session) {
    const struct es_model *model = session->model;
    int status = find_extents(session);
    for (int at = 0; at < model->range_count && !status; at++) {
        const struct es_range *range = &model->ranges[at];
        if (session->sizes[at] >= range->low && session->sizes[at] <= range->high) continue;
        snprintf(session->error, sizeof session->error, "\"%.200s\" is %d, outside its range of %d..%d", range->name,
                 session->sizes[at], range->low, range->high);
        return ES_BAD_SIZE;
    }
    if (!status) status = store_sizes(session);
    for (int at = 0; at < model->launch_count && model->range_count && !status; at++)
        status = resize_launch(session, at);
    if (!status) memcpy(session->passed_extents, session->extents, model->extent_count * sizeof(cl_int));
    return status;
}

/* The kernels after one that fails still run. With its old length, a cache is as it was. */
static int restore_kept_sizes(struct es_session *session) {
    for (int at = 0; at < session->model->range_count; at++)
        if (session->model->ranges[at].kind == ES_KEPT_SIZE) session->stored_sizes[at] = CL_INT_MIN;
    return store_sizes(session);
}

static int enqueue(struct es_session *session, cl_command_queue *queues, int at, int is_timed) {
    const struct es_launch *launch = &session->model->launches[at];
    const size_t items = session->work_items[at], all_items = items * groups_of(session, launch).count;
    if (!all_items) return ES_OK;
    cl_event waits[ES_MAX_QUEUES];
    cl_uint count = 0;
    for (; count < ES_MAX_QUEUES && launch->after[count] >= 0; count++)
        waits[count] = session->events[launch->after[count]];
    cl_event *event = is_timed || launch->is_awaited ? &session->events[at] : NULL;
    CHECK(launch->kernel, clEnqueueNDRangeKernel(queues[launch->queue], session->kernels[1 + at], 1, NULL,
                                                 &all_items, &items, count, count ? waits : NULL, event));
    if (launch->is_awaited) CHECK("clFlush", clFlush(queues[launch->queue]));
    return ES_OK;
}

static int may_relay(struct es_session *session, int at) {
    const struct es_launch *first = &session->model->launches[at];
    if (!session->relays[at]) return 0;
    const cl_int own = groups_of(session, first).count, next = groups_of(session, first + 1).count;
    return own && next && own <= first->relay_groups && next <= first->relay_groups;
}

/* This launch and the next. A model with relays has one queue. */
static int enqueue_relay(struct es_session *session, int at) {
    const struct es_launch *first = &session->model->launches[at], *second = first + 1;
    const size_t items = first->work_items > second->work_items ? first->work_items : second->work_items;
    const size_t all_items = items * (groups_of(session, first).count + groups_of(session, second).count);
    CHECK(first->relay, clEnqueueNDRangeKernel(session->queues[0], session->relays[at], 1, NULL, &all_items, &items, 0,
                                               NULL, NULL));
    return ES_OK;
}

/* Waits for the queues, and adds the time of each launch that has an event to `times`, if there are any. */
static int finish(struct es_session *session, cl_command_queue *queues, cl_ulong (*times)[2], int status) {
    const struct es_model *model = session->model;
    for (int at = 0; at < model->queue_count; at++) {
        const cl_int code = clFinish(queues[at]);
        if (code && !status) status = fail_call(session, "a run", code);
    }
    for (int at = 0; at < model->launch_count; at++) {
        const cl_event event = session->events[at];
        if (!event) continue;
        cl_ulong ends[2] = {0, 0};
        for (int end = 0; times && !status && end < 2; end++) {
            const cl_profiling_info moment = end ? CL_PROFILING_COMMAND_END : CL_PROFILING_COMMAND_START;
            const cl_int code = clGetEventProfilingInfo(event, moment, sizeof(cl_ulong), &ends[end], NULL);
            if (code) status = fail_call(session, "clGetEventProfilingInfo", code);
        }
        if (times && !times[at][1]) times[at][0] = times[at][1] = ends[0];
        if (times) times[at][1] += ends[1] - ends[0];
        clReleaseEvent(event);
        session->events[at] = NULL;
    }
    return status;
}

/* Launches [at, stop), of which no control before `control` decides. A model with controls has one queue. */
static int enqueue_range(struct es_session *session, cl_command_queue *queues, cl_ulong (*times)[2], int at, int stop,
                         const struct es_control *control) {
    int status = ES_OK;
    while (at < stop && !status) {
        while (control->first < at) control++;
        if (control->first > at) {
            status = !times && may_relay(session, at) ? enqueue_relay(session, at++) : enqueue(session, queues, at, !!times);
            at++;
            continue;
        }
        int step = 0;
        for (; step < control->steps && !status; step++) {
            cl_uchar holds = 1;
            /* A timed launch has one event, and a long loop must not fill the driver's queue. */
            if (times || (step + 1) % MAX_QUEUED_STEPS == 0) status = finish(session, queues, times, status);
            if (!status && control->condition >= 0)
                status = es_read(session, (struct es_span){(size_t)control->condition, sizeof holds}, &holds);
            if (status || !holds) break;
            status = enqueue_range(session, queues, times, at, control->middle, control + 1);
        }
        if (!step && !status) status = enqueue_range(session, queues, times, control->middle, control->stop, control + 1);
        at = control->stop;
    }
    return status;
}

static int run(struct es_session *session, cl_command_queue *queues, cl_ulong (*times)[2], int first) {
    const struct es_model *model = session->model;
    int status = apply_sizes(session);
    if (status) return status;
    session->knows_kept_sizes = 0;
    if (is_rooted(session) && !times && !first) {
        const cl_int no_values[4] = {0};
        es_family_run(&session->layer, &session->family, 1, 1, no_values);
        status = layer_status(session);
    } else {
        status = enqueue_range(session, queues, times, first, model->launch_count, model->controls);
    }
    status = finish(session, queues, times, status);
    if (status || model->status < 0) return status;
    cl_int word = 0;
    const struct es_span span = {(size_t)model->status, sizeof word};
    if ((status = es_read(session, span, &word)) || !word || (status = clear_status(session))) return status;
    if ((status = restore_kept_sizes(session))) return status;
    if (word == ES_BOUND_REACHED) return fail(session, word, "The input led a loop or a size past its bound", "");
    return fail(session, ES_BAD_INDEX, "The input led to an index outside a tensor", "");
}

int es_run(struct es_session *session) { return run(session, session->queues, NULL, 0); }

int es_resume(struct es_session *session) { return run(session, session->queues, NULL, session->model->prologue_count); }

int es_run_timed(struct es_session *session, cl_ulong (*times)[2]) {
    const int count = session->model->launch_count;
    memset(times, 0, count * sizeof *times);
    int status = make_queues(session, session->timed_queues, CL_QUEUE_PROFILING_ENABLE);
    if (!status) status = run(session, session->timed_queues, times, 0);
    /* A launch that did not run is put at the start of the next that did, or else at the end of the last. */
    cl_ulong moment = 0;
    for (int at = 0; at < count; at++) moment = times[at][1] > moment ? times[at][1] : moment;
    for (int at = count - 1; at >= 0; moment = times[at--][0])
        if (!times[at][1]) times[at][0] = times[at][1] = moment;
    return status;
}
