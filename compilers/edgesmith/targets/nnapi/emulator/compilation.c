/* The two devices, and compiling for them.
 *
 * EDGESMITH_NNAPI_REFUSE is a list, with commas, of what the driver refuses: the name of an operation, as
 * in CONV_2D; `compile:N`, for the process's Nth compilation, counted from 0; `run:N`, for its executions.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <strings.h>

#include "emulator.h"

struct ANeuralNetworksDevice {
    const char *name;
    int32_t type;
};

static ANeuralNetworksDevice devices[] = {{"edgesmith-emulator", NN(DEVICE_ACCELERATOR)}, {"nnapi-reference", NN(DEVICE_CPU)}};
enum { DRIVER, REFERENCE, DEVICE_COUNT };

static bool is_refused(const char *word) {
    const char *list = getenv("EDGESMITH_NNAPI_REFUSE");
    while (list && *(list += strspn(list, ", "))) {
        const size_t length = strcspn(list, ", ");
        if (length == strlen(word) && !strncasecmp(list, word, length)) return true;
        list += length;
    }
    return false;
}

static bool is_refused_at(const char *stage, unsigned number) {
    char word[32];
    snprintf(word, sizeof word, "%s:%u", stage, number);
    return is_refused(word);
}

int ANeuralNetworks_getDeviceCount(uint32_t *count) {
    SINCE(29);
    NOT_NULL(count);
    *count = DEVICE_COUNT;
    return 0;
}

int ANeuralNetworks_getDevice(uint32_t index, ANeuralNetworksDevice **device) {
    SINCE(29);
    NOT_NULL(device);
    CHECK(index < DEVICE_COUNT, BAD_DATA);
    *device = &devices[index];
    return 0;
}

int ANeuralNetworksDevice_getName(const ANeuralNetworksDevice *device, const char **name) {
    NOT_NULL(device && name);
    *name = device->name;
    return 0;
}

int ANeuralNetworksDevice_getVersion(const ANeuralNetworksDevice *device, const char **version) {
    NOT_NULL(device && version);
    *version = "1";
    return 0;
}

int ANeuralNetworksDevice_getType(const ANeuralNetworksDevice *device, int32_t *type) {
    NOT_NULL(device && type);
    *type = device->type;
    return 0;
}

int ANeuralNetworksDevice_getFeatureLevel(const ANeuralNetworksDevice *device, int64_t *level) {
    NOT_NULL(device && level);
    *level = api_level();
    return 0;
}

static int read_devices(const ANeuralNetworksDevice *const *listed, uint32_t count, bool *driver_only) {
    CHECK(count > 0, BAD_DATA);
    *driver_only = true;
    for (uint32_t at = 0; at < count; at++) {
        NOT_NULL(listed[at]);
        for (uint32_t earlier = 0; earlier < at; earlier++) CHECK(listed[earlier] != listed[at], BAD_DATA);
        if (listed[at] == &devices[REFERENCE]) *driver_only = false;
    }
    return 0;
}

int ANeuralNetworksModel_getSupportedOperationsForDevices(const ANeuralNetworksModel *model,
                                                          const ANeuralNetworksDevice *const *listed, uint32_t count,
                                                          bool *supported) {
    SINCE(29);
    NOT_NULL(model && listed && supported);
    CHECK(model->finished, BAD_STATE);
    bool driver_only;
    TRY(read_devices(listed, count, &driver_only));
    for (uint32_t at = 0; at < model->operation_count; at++)
        supported[at] = !driver_only || !is_refused(model->operations[at].kind->name);
    return 0;
}

/* Given no devices, Android moves the operations that no driver takes to its own CPU path, and says nothing. */
int ANeuralNetworksCompilation_create(ANeuralNetworksModel *model, ANeuralNetworksCompilation **compilation) {
    NOT_NULL(model && compilation);
    *compilation = NULL;
    CHECK(model->finished, BAD_STATE);
    *compilation = calloc(1, sizeof **compilation);
    CHECK(*compilation, OUT_OF_MEMORY);
    (*compilation)->model = model;
    return 0;
}

int ANeuralNetworksCompilation_createForDevices(ANeuralNetworksModel *model, const ANeuralNetworksDevice *const *listed,
                                                uint32_t count, ANeuralNetworksCompilation **compilation) {
    SINCE(29);
    NOT_NULL(listed);
    bool driver_only;
    TRY(read_devices(listed, count, &driver_only));
    TRY(ANeuralNetworksCompilation_create(model, compilation));
    (*compilation)->driver_only = driver_only;
    return 0;
}

int ANeuralNetworksCompilation_setPreference(ANeuralNetworksCompilation *compilation, int32_t preference) {
    NOT_NULL(compilation);
    CHECK(!compilation->finished, BAD_STATE);
    CHECK(preference >= NN(PREFER_LOW_POWER) && preference <= NN(PREFER_SUSTAINED_SPEED), BAD_DATA);
    return 0;
}

int ANeuralNetworksCompilation_finish(ANeuralNetworksCompilation *compilation) {
    static atomic_uint finished;
    NOT_NULL(compilation);
    CHECK(!compilation->finished, BAD_STATE);
    const unsigned number = finished++;
    compilation->finished = compilation->failed = true;
    for (uint32_t at = 0; compilation->driver_only && at < compilation->model->operation_count; at++) {
        const char *name = compilation->model->operations[at].kind->name;
        if (is_refused(name)) return refuse(NN(BAD_DATA), __func__, "no listed device takes %s", name);
    }
    if (is_refused_at("compile", number)) return refuse(NN(OP_FAILED), __func__, "the driver refuses the model");
    compilation->failed = false;
    compilation->fails_to_run = is_refused_at("run", number);
    return 0;
}

void ANeuralNetworksCompilation_free(ANeuralNetworksCompilation *compilation) { free(compilation); }
