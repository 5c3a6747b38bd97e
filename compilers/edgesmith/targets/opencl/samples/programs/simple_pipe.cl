__kernel void send(ES_PIPE_OUT(int2, out), __global int *counts, int tries) {
    for (int i = 0; i < tries; i++) {
        int2 packet = (int2)(counts[0], counts[0] * counts[0]);
        if (es_pipe_write(out, packet)) counts[0]++;
    }
}

__kernel void receive(ES_PIPE_IN(int2, in), __global int *counts, int tries) {
    for (int i = 0; i < tries; i++) {
        int2 packet;
        if (!es_pipe_read(in, packet)) continue;
        const int serial = counts[1]++;
        counts[2] += packet.x != serial || packet.y != serial * serial;
    }
}
