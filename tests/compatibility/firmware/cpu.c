/* Calls recurrent.nnl once for each sample on standard input, and writes the outputs. */
#include <stdio.h>
#include <string.h>

#include "net_net.h"

static _Alignas(NET_ARENA_ALIGNMENT) unsigned char arena[NET_ARENA_BYTES];

int main(void) {
    float sample[NET_INPUT0_COUNT];
    if (net_run(arena + 1) != NET_BAD_ARGUMENT) return 1;
    net_reset(arena);
    for (int call = 0; fread(sample, NET_INPUT0_BYTES, 1, stdin); call++) {
        memset(arena + NET_STATE_BYTES, 0xff, NET_ARENA_BYTES - NET_STATE_BYTES);
        memcpy(net_input0(arena), sample, NET_INPUT0_BYTES);
        if (call % 2) {
            for (int step = 0; step < NET_STEPS; step++)
                if (net_step(arena, step) != NET_OK) return 2;
        } else if (net_run(arena) != NET_OK) {
            return 3;
        }
        fwrite(net_output0(arena), NET_OUTPUT0_BYTES, 1, stdout);
    }
    return 0;
}
