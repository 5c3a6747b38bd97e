/* Builds, compiles and runs an NNAPI model from tables. Define ES_NNAPI_LEVEL first: no newer function is used.
 * Functions give 0, or the first ANEURALNETWORKS_ result that was not 0.
 */
#ifndef ES_NNAPI_MODEL_H
#define ES_NNAPI_MODEL_H

#include "es_nnapi.h"

/* Declared here so that the file compiles without the NDK's system headers. off_t is long on Android. */
void *mmap(void *start, size_t bytes, int protection, int flags, int fd, long offset);
int munmap(void *start, size_t bytes);
int close(int fd);
int strcmp(const char *a, const char *b);
enum { ES_PROT_READ = 1, ES_PROT_WRITE = 2, ES_MAP_SHARED = 1 };

#ifdef __ANDROID__
int ASharedMemory_create(const char *name, size_t bytes);

static int es_shared_file(size_t bytes) { return ASharedMemory_create("weights", bytes); }
#else
int memfd_create(const char *name, unsigned flags);
int ftruncate(int fd, long bytes);

static int es_shared_file(size_t bytes) {
    const int fd = memfd_create("weights", 0);
    if (fd < 0 || ftruncate(fd, (long)bytes) == 0) return fd;
    close(fd);
    return -1;
}
#endif

#define ES_TRY(call) do { const int es_result = (call); if (es_result) return es_result; } while (0)

struct es_operand {
    int32_t type;
    uint32_t rank, dims[4];
    float scale;
    int32_t zero_point;
    uint32_t bytes, offset; /* of a constant, in the weights */
    uint32_t shared;        /* where a long constant goes in the shared memory */
    uint32_t axis, scales;  /* of a per-channel filter; the scales are in the weights */
};

/* An input or output. If its form differs from the arena's, NNAPI works on a copy at `bound`. */
enum es_conversion { ES_SAME, ES_FLIP_SIGN, ES_WIDEN };
struct es_port {
    uint32_t offset, bound, bytes;
    enum es_conversion conversion;
};

struct es_model {
    const struct es_operand *operands;
    const uint32_t *operations;    /* each is its type, its count of inputs, the inputs and the output */
    const uint32_t *port_operands; /* the inputs, then the outputs */
    const struct es_port *ports;
    uint32_t operand_count, operation_count, input_count, output_count, shared_bytes;
};

struct es_compiled {
    ANeuralNetworksMemory *memory;
    ANeuralNetworksModel *model;
    ANeuralNetworksCompilation *compilation;
};

static bool es_is_shared(const struct es_operand *operand) {
    return operand->bytes > ANEURALNETWORKS_MAX_SIZE_OF_IMMEDIATELY_COPIED_VALUES;
}

/* A driver is another process, and can map the weights only by a file descriptor. */
static int es_share_weights(const struct es_model *tables, const unsigned char *weights, ANeuralNetworksMemory **memory) {
    const int fd = es_shared_file(tables->shared_bytes);
    if (fd < 0) return ANEURALNETWORKS_OUT_OF_MEMORY;
    int result = ANEURALNETWORKS_UNMAPPABLE;
    unsigned char *shared = mmap(NULL, tables->shared_bytes, ES_PROT_READ | ES_PROT_WRITE, ES_MAP_SHARED, fd, 0);
    if (shared != (void *)-1) {
        for (const struct es_operand *x = tables->operands; x < tables->operands + tables->operand_count; x++)
            if (es_is_shared(x)) __builtin_memcpy(shared + x->shared, weights + x->offset, x->bytes);
        munmap(shared, tables->shared_bytes);
        result = ANeuralNetworksMemory_createFromFd(tables->shared_bytes, ES_PROT_READ, fd, 0, memory);
    }
    close(fd);
    return result;
}

static int es_add_operand(const struct es_compiled *made, int32_t index, const struct es_operand *x,
                          const unsigned char *weights) {
    const ANeuralNetworksOperandType type = {x->type, x->rank, x->rank ? x->dims : NULL, x->scale, x->zero_point};
    ES_TRY(ANeuralNetworksModel_addOperand(made->model, &type));
#if ES_NNAPI_LEVEL >= 29
    if (x->type == ANEURALNETWORKS_TENSOR_QUANT8_SYMM_PER_CHANNEL) {
        const ANeuralNetworksSymmPerChannelQuantParams channels = {x->axis, x->dims[x->axis], (const void *)(weights + x->scales)};
        ES_TRY(ANeuralNetworksModel_setOperandSymmPerChannelQuantParams(made->model, index, &channels));
    }
#endif
    if (es_is_shared(x)) return ANeuralNetworksModel_setOperandValueFromMemory(made->model, index, made->memory, x->shared, x->bytes);
    return x->bytes ? ANeuralNetworksModel_setOperandValue(made->model, index, weights + x->offset, x->bytes) : 0;
}

#if ES_NNAPI_LEVEL >= 29
enum { ES_MAX_DEVICES = 16 };

/* All but Android's own CPU path, which is slower than the host code and would hide a driver's refusal. */
static int es_find_devices(const ANeuralNetworksDevice *devices[ES_MAX_DEVICES], uint32_t *found) {
    uint32_t count;
    ES_TRY(ANeuralNetworks_getDeviceCount(&count));
    *found = 0;
    for (uint32_t at = 0; at < count && *found < ES_MAX_DEVICES; at++) {
        ANeuralNetworksDevice *device;
        const char *name;
        ES_TRY(ANeuralNetworks_getDevice(at, &device));
        ES_TRY(ANeuralNetworksDevice_getName(device, &name));
        if (strcmp(name, "nnapi-reference") != 0) devices[(*found)++] = device;
    }
    return *found ? 0 : ANEURALNETWORKS_UNAVAILABLE_DEVICE;
}

static int es_create_compilation(struct es_compiled *made) {
    const ANeuralNetworksDevice *devices[ES_MAX_DEVICES];
    uint32_t count;
    ES_TRY(es_find_devices(devices, &count));
    return ANeuralNetworksCompilation_createForDevices(made->model, devices, count, &made->compilation);
}

static int es_compute(ANeuralNetworksExecution *execution) { return ANeuralNetworksExecution_compute(execution); }
#else
static int es_create_compilation(struct es_compiled *made) {
    return ANeuralNetworksCompilation_create(made->model, &made->compilation);
}

static int es_compute(ANeuralNetworksExecution *execution) {
    ANeuralNetworksEvent *event;
    ES_TRY(ANeuralNetworksExecution_startCompute(execution, &event));
    const int result = ANeuralNetworksEvent_wait(event);
    ANeuralNetworksEvent_free(event);
    return result;
}
#endif

/* `made` starts zeroed. Call es_release afterwards, even if this fails. */
static int es_compile(const struct es_model *tables, const unsigned char *weights, struct es_compiled *made) {
    if (tables->shared_bytes) ES_TRY(es_share_weights(tables, weights, &made->memory));
    ES_TRY(ANeuralNetworksModel_create(&made->model));
    for (uint32_t at = 0; at < tables->operand_count; at++)
        ES_TRY(es_add_operand(made, (int32_t)at, &tables->operands[at], weights));
    const uint32_t *row = tables->operations;
    for (uint32_t at = 0; at < tables->operation_count; at++, row += 3 + row[1])
        ES_TRY(ANeuralNetworksModel_addOperation(made->model, (int32_t)row[0], row[1], row + 2, 1, row + 2 + row[1]));
    ES_TRY(ANeuralNetworksModel_identifyInputsAndOutputs(made->model, tables->input_count, tables->port_operands,
                                                         tables->output_count, tables->port_operands + tables->input_count));
    ES_TRY(ANeuralNetworksModel_finish(made->model));
    ES_TRY(es_create_compilation(made));
    ES_TRY(ANeuralNetworksCompilation_setPreference(made->compilation, ANEURALNETWORKS_PREFER_SUSTAINED_SPEED));
    return ANeuralNetworksCompilation_finish(made->compilation);
}

static void es_release(struct es_compiled *made) {
    ANeuralNetworksCompilation_free(made->compilation);
    ANeuralNetworksModel_free(made->model);
    ANeuralNetworksMemory_free(made->memory);
    *made = (struct es_compiled){NULL, NULL, NULL};
}

/* Between signed and unsigned bytes: values and zero points differ by 128. */
static void es_flip_sign(unsigned char *to, const unsigned char *from, size_t bytes) {
    for (size_t at = 0; at < bytes; at++) to[at] = from[at] ^ 0x80;
}

static void es_widen(int64_t *to, const int32_t *from, size_t count) {
    for (size_t at = 0; at < count; at++) to[at] = from[at];
}

static int es_bind_and_compute(const struct es_model *tables, ANeuralNetworksExecution *execution, unsigned char *arena) {
    const struct es_port *port = tables->ports;
    for (uint32_t at = 0; at < tables->input_count; at++, port++) {
        if (port->conversion == ES_FLIP_SIGN) es_flip_sign(arena + port->bound, arena + port->offset, port->bytes);
        ES_TRY(ANeuralNetworksExecution_setInput(execution, (int32_t)at, NULL, arena + port->bound, port->bytes));
    }
    for (uint32_t at = 0; at < tables->output_count; at++)
        ES_TRY(ANeuralNetworksExecution_setOutput(execution, (int32_t)at, NULL, arena + port[at].bound, port[at].bytes));
    ES_TRY(es_compute(execution));
    for (uint32_t at = 0; at < tables->output_count; at++, port++) {
        if (port->conversion == ES_FLIP_SIGN) es_flip_sign(arena + port->offset, arena + port->bound, port->bytes);
        if (port->conversion == ES_WIDEN) es_widen((void *)(arena + port->offset), (void *)(arena + port->bound), port->bytes / 4);
    }
    return 0;
}

/* Before API 31 an execution runs only once. */
static int es_execute(const struct es_model *tables, const struct es_compiled *made, void *arena) {
    ANeuralNetworksExecution *execution;
    ES_TRY(ANeuralNetworksExecution_create(made->compilation, &execution));
    const int result = es_bind_and_compute(tables, execution, arena);
    ANeuralNetworksExecution_free(execution);
    return result;
}

#endif
