/* What example.c and runner.c need to run under qemu-hexagon, with no C library: an entry point, Linux
 * system calls and the emulator's counters. The model's own code uses none of it. */
#ifndef ES_PLATFORM_H
#define ES_PLATFORM_H

#include <stddef.h>
#include <stdint.h>

/* Packets, instructions and HVX instructions. They are exact, so there is nothing to warm up. */
#define ES_COUNTERS 3
#define ES_WARM_UP 0
typedef uint32_t es_counter;

/* Each word is a packet that reads one of the control registers 20 to 22, which only QEMU has. */
static __attribute__((noinline, unused)) void es_platform_count(es_counter *counters) {
    register es_counter packets __asm__("r0"), instructions __asm__("r1"), vectors __asm__("r2");
    __asm__ volatile(".word 0x6a14c000\n.word 0x6a15c001\n.word 0x6a16c002"
                     : "=r"(packets), "=r"(instructions), "=r"(vectors)
                     :
                     : "memory");
    counters[0] = packets;
    counters[1] = instructions;
    counters[2] = vectors;
}

enum { ES_SYSTEM_READ = 63, ES_SYSTEM_WRITE = 64, ES_SYSTEM_EXIT = 94 };

static inline long es_system_call(long number, long first, const void *data, size_t size) {
    register long r6 __asm__("r6") = number, r0 __asm__("r0") = first;
    register const void *r1 __asm__("r1") = data;
    register size_t r2 __asm__("r2") = size;
    __asm__ volatile("trap0(#1)" : "+r"(r0) : "r"(r6), "r"(r1), "r"(r2) : "memory");
    return r0;
}

/* Reads or writes until all the bytes are transferred. Returns true on success. */
static inline int es_transfer(long number, long file, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        const long count = es_system_call(number, file, (const char *)data + done, size - done);
        if (count <= 0) return 0;
        done += (size_t)count;
    }
    return 1;
}

static inline void es_platform_open(void) {}
static inline int es_platform_read(void *data, size_t size) { return es_transfer(ES_SYSTEM_READ, 0, data, size); }
static inline void es_platform_write(const void *data, size_t size) { es_transfer(ES_SYSTEM_WRITE, 1, data, size); }

static inline void es_platform_print(const char *text) {
    for (; *text; text++) es_platform_write(text, 1);
}

#if !__STDC_HOSTED__ || !defined(__linux__)
int main(void);

__attribute__((noreturn)) void _start(void) {
    for (;;) es_system_call(ES_SYSTEM_EXIT, main(), 0, 0);
}
#endif

#endif
