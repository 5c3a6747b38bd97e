/* Adds the products of four unsigned bytes and four signed ones. */
ES_INLINE int es_dot4(uint codes, uint steps, int sum) {
#ifdef ES_PTX
    asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(codes), "r"(steps));
    return sum;
#else
    const int4 products = convert_int4(as_uchar4(codes)) * convert_int4(as_char4(steps));
    return sum + products.x + products.y + products.z + products.w;
#endif
}

/* Four whole numbers from -128 to 127 as bytes. Adding 1.5 * 2^23 rounds each to even, and leaves it in the low bits. */
ES_INLINE uint es_steps4(float4 scaled) {
    const uint4 bits = as_uint4(scaled + 0x1.8p23f) & 255u;
    return bits.x | bits.y << 8 | bits.z << 16 | bits.w << 24;
}
