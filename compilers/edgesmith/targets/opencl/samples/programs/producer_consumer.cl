#define RUN 32

__kernel void produce(ES_PIPE_OUT(int2, out), __global const int *values) {
    __local int slot;
    const es_reservation run = es_pipe_reserve_write(out, RUN, slot);
    if (es_pipe_granted(run)) {
        int2 packet = (int2)(get_group_id(0), values[get_global_id(0)]);
        es_pipe_write_at(out, run, get_local_id(0), packet);
        es_pipe_commit_write(out, run);
    }
}

__kernel void consume(ES_PIPE_IN(int2, in), __global int *steps) {
    __local int slot, values[RUN];
    const int item = get_local_id(0);
    const es_reservation run = es_pipe_reserve_read(in, RUN, slot);
    int2 packet = (int2)(-1, 0);
    if (es_pipe_granted(run)) {
        es_pipe_read_at(in, run, item, packet);
        es_pipe_commit_read(in, run);
    }
    values[item] = packet.y;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (packet.x >= 0) steps[packet.x * RUN + item] = packet.y - (item ? values[item - 1] : 0);
}
