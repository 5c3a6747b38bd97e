/* Runs a float model on each sample on standard input, and writes the outputs. */
#include <stdio.h>

#include "net_net.h"

int main(void) {
    const struct es_options options = {.folder = ".", .device = NULL, .cache = "."};
    struct es_session session;
    float input[NET_INPUT0_COUNT], output[NET_OUTPUT0_COUNT];
    int status = es_open(&session, &net_model, &options);
    for (int call = 0; status == ES_OK && fread(input, NET_INPUT0_BYTES, 1, stdin); call++) {
        void *lent = NULL;
        status = es_reset(&session);
        if (!status) status = es_write(&session, net_model.inputs[0], input);
        if (!status) status = es_run(&session);
        if (status) break;
        status = call % 2 ? es_map(&session, net_model.outputs[0], &lent) : es_read(&session, net_model.outputs[0], output);
        fwrite(lent ? lent : output, NET_OUTPUT0_BYTES, 1, stdout);
        if (lent) status = es_unmap(&session, net_model.outputs[0], lent);
    }
    if (status) fputs(session.error, stderr);
    es_close(&session);
    return status;
}
