/* The kernels' half of es_layer.h. It goes before a program's own source. The options that
 * es_layer_open gives define ES_NATIVE_...; without them, all of this is OpenCL C 1.2.
 */

/* ---- Shared virtual memory. An es_address is a pointer into it, as the host sees it. */

typedef ulong es_address;
#define ES_SVM_PARAMETER(svm) __global uchar *svm, es_address svm##_host

#ifdef ES_NATIVE_SVM
#define ES_FOLLOW(type, svm, address) ((__global type *)(address))
#else
#define ES_FOLLOW(type, svm, address) ((__global type *)(svm + ((address) - svm##_host)))
#endif

/* Atomics on a `__global uint *` that the host sees too. Both give the value before. */
#ifdef ES_NATIVE_FINE_SVM
#if __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_atomic_scope_all_devices)
#define ES_SHARED_SCOPE memory_scope_all_svm_devices
#else
#define ES_SHARED_SCOPE memory_scope_device /* the widest that this compiler has */
#endif
#define es_shared_add(place, value) \
    atomic_fetch_add_explicit((volatile __global atomic_uint *)(place), value, memory_order_relaxed, ES_SHARED_SCOPE)
uint es_shared_compare_and_swap(__global uint *place, uint expected, uint desired) {
    atomic_compare_exchange_strong_explicit((volatile __global atomic_uint *)place, &expected, desired,
                                            memory_order_acq_rel, memory_order_acquire, ES_SHARED_SCOPE);
    return expected;
}
#else
#define es_shared_add atomic_add
#define es_shared_compare_and_swap atomic_cmpxchg
#endif

/* ---- Pipes. A kernel reads a pipe or writes it, and packets are private variables.
 *
 * es_pipe_write and es_pipe_read give false if it is full or empty. All items of a work-group call
 * es_pipe_reserve_... and es_pipe_commit_... together; `slot` is a `__local int` to share the result.
 */

#ifdef ES_NATIVE_PIPES
typedef reserve_id_t es_reservation;
#define ES_PIPE_OUT(type, name) __write_only pipe type name
#define ES_PIPE_IN(type, name) __read_only pipe type name
#define es_pipe_write(name, packet) (write_pipe(name, &(packet)) == 0)
#define es_pipe_read(name, packet) (read_pipe(name, &(packet)) == 0)
#define es_pipe_reserve_write(name, count, slot) work_group_reserve_write_pipe(name, count)
#define es_pipe_reserve_read(name, count, slot) work_group_reserve_read_pipe(name, count)
#define es_pipe_granted is_valid_reserve_id
#define es_pipe_write_at(name, reservation, index, packet) write_pipe(name, reservation, index, &(packet))
#define es_pipe_read_at(name, reservation, index, packet) read_pipe(name, reservation, index, &(packet))
#define es_pipe_commit_write work_group_commit_write_pipe
#define es_pipe_commit_read work_group_commit_read_pipe
#else
/* The ends count modulo twice the capacity, which tells a full ring from an empty one. Kernels run in
 * order, so only one end moves at a time. */
typedef struct {
    uint ends[2]; /* where reading, and where writing goes on */
    uint capacity, unused;
} es_ring;
typedef int es_reservation; /* its first packet, or -1 */

es_reservation es_ring_reserve(__global es_ring *ring, uint count, int writing) {
    const uint capacity = ring->capacity, turn = 2 * capacity;
    const uint limit = ring->ends[!writing] + (writing ? capacity : 0);
    for (uint end = atomic_add(&ring->ends[writing], 0);;) {
        if ((limit + turn - end) % turn < count) return -1;
        const uint seen = atomic_cmpxchg(&ring->ends[writing], end, (end + count) % turn);
        if (seen == end) return end % capacity;
        end = seen;
    }
}

es_reservation es_ring_reserve_together(__global es_ring *ring, uint count, int writing, __local int *slot) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) + get_local_id(1) + get_local_id(2) == 0) *slot = es_ring_reserve(ring, count, writing);
    barrier(CLK_LOCAL_MEM_FENCE);
    return *slot;
}

#define ES_RING(name) ((__global es_ring *)(name))
#define ES_RING_HEADER(bytes) ((sizeof(es_ring) + (bytes) - 1) / (bytes))

bool es_ring_move(__global es_ring *ring, uchar *packet, uint bytes, int writing) {
    const es_reservation at = es_ring_reserve(ring, 1, writing);
    if (at < 0) return false;
    __global uchar *place = (__global uchar *)ring + (ES_RING_HEADER(bytes) + at) * bytes;
    for (uint i = 0; i < bytes; i++) {
        if (writing)
            place[i] = packet[i];
        else
            packet[i] = place[i];
    }
    return true;
}

#define ES_RING_PACKET(name, at) name[ES_RING_HEADER(sizeof *name) + (uint)(at) % ES_RING(name)->capacity]
#define ES_PIPE_OUT(type, name) __global type *name
#define ES_PIPE_IN(type, name) __global type *name
#define es_pipe_write(name, packet) es_ring_move(ES_RING(name), (uchar *)&(packet), sizeof *name, 1)
#define es_pipe_read(name, packet) es_ring_move(ES_RING(name), (uchar *)&(packet), sizeof *name, 0)
#define es_pipe_reserve_write(name, count, slot) es_ring_reserve_together(ES_RING(name), count, 1, &(slot))
#define es_pipe_reserve_read(name, count, slot) es_ring_reserve_together(ES_RING(name), count, 0, &(slot))
#define es_pipe_granted(reservation) ((reservation) >= 0)
#define es_pipe_write_at(name, reservation, index, packet) (ES_RING_PACKET(name, (reservation) + (index)) = (packet))
#define es_pipe_read_at(name, reservation, index, packet) ((packet) = ES_RING_PACKET(name, (reservation) + (index)))
#define es_pipe_commit_write(name, reservation) ((void)0)
#define es_pipe_commit_read(name, reservation) ((void)0)
#endif

/* ---- Device-side enqueue. A kernel that enqueues has ES_TASK as its first parameter, and finds what
 * its parent gave it in `int4 values`.
 *
 *     ES_BEGIN_ENQUEUEING;
 *     ES_ENQUEUE_KERNEL(index, global size, local size, values, name(ES_PASS(values), a, b));
 *     ES_END_ENQUEUEING;
 *
 * Children start when their parent has ended, and one item's children run in order. The call is made
 * natively. Lowered, the host launches the family's kernel `index` with the arguments that it has set,
 * so the call must pass those same ones.
 */

typedef struct {
    int kernel_index, global_size, local_size, unused;
    int values[4];
} es_launch;
typedef struct {
    int count, capacity, failed, unused[5];
} es_launch_list; /* its launches follow */

#define ES_TASK __global es_launch_list *es_list, int4 values
#define ES_PASS(given) es_list, given

#ifdef ES_NATIVE_ENQUEUE
#define ES_BEGIN_ENQUEUEING \
    clk_event_t es_last;    \
    uint es_waits = 0
#define ES_ENQUEUE_KERNEL(index, global_size, local_size, given, call)                                          \
    do {                                                                                                        \
        clk_event_t es_next;                                                                                    \
        if (enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_WAIT_KERNEL,                                  \
                           ndrange_1D(global_size, local_size), es_waits, es_waits ? &es_last : NULL, &es_next, \
                           ^{ call; }) != CLK_SUCCESS) {                                                        \
            es_list->failed = 1;                                                                                \
            break;                                                                                              \
        }                                                                                                       \
        if (es_waits) release_event(es_last);                                                                   \
        es_last = es_next;                                                                                      \
        es_waits = 1;                                                                                           \
    } while (0)
#define ES_END_ENQUEUEING \
    if (es_waits) release_event(es_last)
#else
void es_list_append(__global es_launch_list *list, int index, int global_size, int local_size, int4 values) {
    const int at = atomic_inc(&list->count);
    if (at >= list->capacity) {
        atomic_xchg(&list->failed, 1);
        return;
    }
    __global es_launch *launch = (__global es_launch *)(list + 1) + at;
    launch->kernel_index = index;
    launch->global_size = global_size;
    launch->local_size = local_size;
    vstore4(values, 0, launch->values);
}
#define ES_BEGIN_ENQUEUEING ((void)0)
#define ES_ENQUEUE_KERNEL(index, global_size, local_size, given, call) \
    es_list_append(es_list, index, global_size, local_size, given)
#define ES_END_ENQUEUEING ((void)0)
#endif
