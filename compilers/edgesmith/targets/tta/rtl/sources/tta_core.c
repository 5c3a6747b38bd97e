/* The driver of the TTA core. */
#include "tta_core.h"

/* How often the status is read after a stop. It stays busy only while a transfer waits for a bus that hangs. */
#define POLLS_AFTER_STOP 1000000

static tta_result reported(void *core, tta_result result) {
    if (result != TTA_OK) tta_platform_report(core, result);
    return result;
}

static int is_busy(void *core) { return tta_platform_read(core, TTA_STATUS) & TTA_STATUS_BUSY; }

tta_result tta_core_load(void *core, const unsigned char *program, size_t bytes, uint32_t signature, uint32_t tag) {
    if (tta_platform_read(core, TTA_SIGNATURE) != signature) return reported(core, TTA_OTHER_CORE);
    if (is_busy(core)) return reported(core, TTA_IS_BUSY);
    const uint32_t bits = tta_platform_read(core, TTA_INSTRUCTION_BITS);
    const size_t count = bytes * 8 / bits;
    if (count > tta_platform_read(core, TTA_PROGRAM_CAPACITY)) return reported(core, TTA_PROGRAM_TOO_LONG);
    tta_platform_write(core, TTA_PROGRAM_TAG, 0);
    size_t at = 0; /* instructions lie back to back, from the first byte's top bit */
    for (uint32_t address = 0; address < count; address++) {
        uint32_t part = 0;
        for (uint32_t left = bits; left--; at++) {
            part = part << 1 | (uint32_t)(program[at / 8] >> (7 - at % 8) & 1);
            if (left % 32 == 0) tta_platform_write(core, TTA_INSTRUCTION_PART, part);
        }
        tta_platform_write(core, TTA_INSTRUCTION_ADDRESS, address);
    }
    tta_platform_write(core, TTA_PROGRAM_LENGTH, (uint32_t)count);
    tta_platform_write(core, TTA_INTERRUPT_ENABLE, 1);
    tta_platform_write(core, TTA_PROGRAM_TAG, tag);
    return TTA_OK;
}

int tta_core_holds(void *core, uint32_t tag) { return tta_platform_read(core, TTA_PROGRAM_TAG) == tag; }

tta_result tta_core_start(void *core, const tta_region regions[TTA_REGIONS]) {
    if (is_busy(core)) return reported(core, TTA_IS_BUSY);
    for (uint32_t at = 0; at < TTA_REGIONS; at++) {
        const uint32_t base = tta_platform_share(core, (int)at, &regions[at]);
        if (base % TTA_BEAT_BYTES) return reported(core, TTA_MISALIGNED);
        tta_platform_write(core, TTA_REGION_BASE + 8 * at, base);
        tta_platform_write(core, TTA_REGION_BYTES + 8 * at, (uint32_t)regions[at].bytes);
    }
    tta_platform_write(core, TTA_CONTROL, TTA_CONTROL_START);
    return TTA_OK;
}

tta_result tta_core_wait(void *core, const tta_region regions[TTA_REGIONS], uint32_t most_cycles) {
    while (is_busy(core) && tta_platform_read(core, TTA_CYCLES) <= most_cycles) tta_platform_idle(core);
    if (is_busy(core)) tta_platform_write(core, TTA_CONTROL, TTA_CONTROL_STOP);
    for (long polls = 0; polls < POLLS_AFTER_STOP && is_busy(core); polls++) continue;
    const uint32_t status = tta_platform_read(core, TTA_STATUS);
    tta_platform_write(core, TTA_CONTROL, TTA_CONTROL_ACKNOWLEDGE);
    tta_platform_reclaim(core, regions);
    if (status & TTA_STATUS_BUS_ERROR) return reported(core, TTA_BUS_ERROR);
    if (status & TTA_STATUS_OUTSIDE_REGION) return reported(core, TTA_OUTSIDE_REGION);
    if (status & TTA_STATUS_UNBUILT_OPERATION) return reported(core, TTA_UNBUILT_OPERATION);
    return reported(core, status & TTA_STATUS_STOPPED ? TTA_TIMED_OUT : TTA_OK);
}

const char *tta_core_explain(tta_result result) {
    switch (result) {
    case TTA_OK: return "it ran to its end";
    case TTA_OTHER_CORE: return "the program was compiled for another machine or encoding";
    case TTA_PROGRAM_TOO_LONG: return "the program is longer than the instruction memory";
    case TTA_IS_BUSY: return "it is still running";
    case TTA_MISALIGNED: return "a region does not start at a multiple of the bus's width";
    case TTA_BUS_ERROR: return "the external memory answered a transfer with a bus error";
    case TTA_OUTSIDE_REGION: return "a transfer reached outside its region";
    case TTA_UNBUILT_OPERATION: return "the program started an operation that the Verilog does not have";
    case TTA_TIMED_OUT: return "the program did not end in time";
    }
    return "the result is unknown";
}
