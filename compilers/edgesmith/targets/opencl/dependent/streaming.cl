/* Loads whose line is to be the first that the cache evicts. A compiler with no such hint loads as usual. */
#ifdef __NV_CL_C_VERSION
static inline float es_stream_float(global const float *at) {
    float value;
    asm("ld.global.cs.nc.f32 %0, [%1];" : "=f"(value) : "l"(at));
    return value;
}
static inline float4 es_stream_float4(global const float4 *at) {
    float x, y, z, w;
    asm("ld.global.cs.nc.v4.f32 {%0, %1, %2, %3}, [%4];" : "=f"(x), "=f"(y), "=f"(z), "=f"(w) : "l"(at));
    return (float4)(x, y, z, w);
}
#elif defined(__clang__)
#define es_stream_float __builtin_nontemporal_load
#define es_stream_float4 __builtin_nontemporal_load
#else
#define es_stream_float(at) (*(at))
#define es_stream_float4(at) (*(at))
#endif
