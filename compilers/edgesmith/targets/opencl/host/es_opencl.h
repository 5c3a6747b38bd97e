/* Runs a model that Edgesmith compiled for OpenCL. It is the same for every model, whose tables drive it. */
#ifndef ES_OPENCL_H
#define ES_OPENCL_H

#include <stddef.h>

#include "es_layer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* es_scalar.h has these too, with the same values. */
#undef ES_BAD_INDEX
#undef ES_BOUND_REACHED

enum es_status {
    ES_OK = 0,
    ES_BAD_INDEX = 2, /* the input led to an index outside a tensor, or to sizes that do not fit */
    ES_NO_DEVICE = 4, /* none matches, or it has too little local memory */
    ES_BAD_FILE = 5,
    ES_FAILED = 6,       /* an OpenCL call did */
    ES_BOUND_REACHED = 7, /* the input led a loop or a size past its bound */
    ES_BAD_SIZE = 8       /* a size is outside its range, as when a cache is full; the run has written nothing */
};

enum { ES_MAX_QUEUES = 4, ES_MAX_DEVICES = 64 };

/* Bytes of the arena. */
struct es_span {
    size_t offset, bytes;
};

struct es_launch {
    const char *kernel;
    int first_group, groups, work_items, queue;
    int first_offset, offset_count; /* its arguments, in the model's `offsets` */
    int after[ES_MAX_QUEUES];       /* the launches on other queues that it waits for, up to a -1 */
    int is_awaited;
    int has_pipe; /* as its last argument */
    const char *relay; /* a kernel that does this launch and the next on NVIDIA's GPUs, or NULL */
    int relay_groups;  /* the most that either of the two may then have */
    /* In the model's `extent_uses`, if each run sizes it anew: its first group, the one after its last, and its
     * arguments after the offsets. */
    int first_use, use_count;
};

/* A dimension whose size each run chooses: by es_set_sizes, as part of the state, as a sum, or by es_last_row_only. */
struct es_range {
    const char *name;
    cl_int low, high;
    enum { ES_GIVEN_SIZE, ES_KEPT_SIZE, ES_SUM_SIZE, ES_LAST_ROW_SIZE } kind;
    size_t offset; /* of its int in the arena, unless it is a sum */
};

/* Bytes of the state, and where their first value is in the weights. A cache needs none. */
struct es_initial {
    struct es_span span;
    size_t source;
};

/* A loop or a branch. Launches [first, middle) run up to `steps` times, while the condition holds. If it does not at
 * first, launches [middle, stop) run. */
struct es_control {
    int first, middle, stop, steps;
    long condition; /* the offset of its byte, or -1 for a loop that takes all its steps */
};

struct es_model {
    const char *kernels_file, *weights_file;
    size_t arena_bytes, weights_bytes;
    size_t state_bytes; /* the state starts the arena */
    const struct es_initial *initials; /* up to one of no bytes */
    long status;                       /* the offset of the word that records a bad index, or -1 */
    int input_count, output_count, launch_count, queue_count;
    const struct es_span *inputs, *outputs;
    const struct es_launch *launches;
    const struct es_control *controls; /* each before those inside it; the last starts after all launches */
    const cl_int *offsets;
    unsigned features;    /* any of ES_SVM, ES_PIPES and ES_ENQUEUE */
    cl_uint pipe_packets; /* of 16 bytes */
    int uses_double;
    int prologue_count; /* the first launches, which depend only on the invariant inputs */
    int range_count, extent_count;
    const struct es_range *ranges;
    /* Fills in the sums, and works out all that follows from the sizes. It is defined for any. */
    void (*find_extents)(cl_int *sizes, cl_int *extents);
    /* Indices of extents. First, for each input and then each output: where its live bytes start and stop. */
    const int *extent_uses;
};

struct es_options {
    const char *folder; /* that holds the model's two files; NULL for the working directory */
    const char *device; /* its number or a part of its name; NULL for the first GPU, or else the first device */
    const char *cache;  /* an existing folder for compiled programs, or NULL */
};

struct es_session {
    const struct es_model *model;
    cl_device_id device;
    cl_context context;
    cl_command_queue queues[ES_MAX_QUEUES], timed_queues[ES_MAX_QUEUES];
    cl_program program;
    cl_program narrow_program; /* for kernels that the device allows fewer work-items than they were written for */
    es_layer layer;       /* its `native` says which of the model's features the device runs itself */
    cl_mem arena, weights, pipe;
    es_svm shared;        /* with ES_SVM, in place of `arena` */
    es_family family;     /* with ES_ENQUEUE */
    cl_kernel *kernels;   /* the root that ES_ENQUEUE needs, then one for each launch, with its arguments set */
    cl_kernel *relays;    /* for each launch that has one in use */
    cl_mem ended;         /* where a relay counts its work-groups */
    size_t *work_items;   /* in a group of each launch */
    cl_event *events;
    cl_int *sizes, *stored_sizes;     /* for each range: that of the next run, and what the arena holds */
    cl_int *extents, *passed_extents; /* those of `sizes`, and those in the kernels' arguments */
    int knows_kept_sizes;
    int used_cache;
    char error[2048]; /* why the last call failed */
};

/* All devices of all platforms, in the order of their numbers. Returns how many. */
int es_devices(cl_device_id devices[ES_MAX_DEVICES]);
cl_device_id es_find_device(const char *choice);

/* Whether it runs PTX's mma instruction: an NVIDIA GPU of compute capability 8 or later. */
int es_has_mma(cl_device_id device);

/* These return an es_status. Close a session even if opening it failed. */
int es_open(struct es_session *session, const struct es_model *model, const struct es_options *options);
void es_close(struct es_session *session);

/* A run may overwrite its inputs, and writing the inputs may overwrite the last run's outputs. */
int es_write(struct es_session *session, struct es_span span, const void *data);
int es_read(struct es_session *session, struct es_span span, void *data);
int es_run(struct es_session *session);

/* For a model with an encoder: a run that leaves out what depends only on its invariant inputs, which need not be
 * written again. It must follow a run that succeeded, with the same values of those. */
int es_resume(struct es_session *session);

/* For a model with ranges: one size for each that the caller gives, in the header's order. They stay until the next call,
 * and a run checks them. */
void es_set_sizes(struct es_session *session, const cl_int *sizes);
/* After es_set_sizes: of each output whose rows vary, runs compute only the last, in its usual place. */
void es_last_row_only(struct es_session *session);
/* The size of the header's range number `index`, such as a cache's length. */
int es_size(struct es_session *session, int index, cl_int *size);

/* As es_write and es_read, for an array of the port's whole SHAPE. They copy only from its first true element to its
 * last, so write after es_set_sizes, and read before the next such call. */
int es_write_input(struct es_session *session, int index, const void *data);
int es_read_output(struct es_session *session, int index, void *data);

/* Lends the host an input or output, to use in place until es_unmap, which must come before the next run.
 * With ES_SVM nothing is copied, and a span's address never changes. */
int es_map(struct es_session *session, struct es_span span, void **data);
int es_unmap(struct es_session *session, struct es_span span, void *data);

/* A run, launched by the host, that also gives each launch's start and end on the device's clock, in nanoseconds.
 * One in a loop ends as long after its first start as all its steps took, and one that did not run takes no time. */
int es_run_timed(struct es_session *session, cl_ulong (*times)[2]);

/* Sets the state to its initial value, as opening does. That empties its caches. */
int es_reset(struct es_session *session);

#ifdef __cplusplus
}
#endif

#endif
