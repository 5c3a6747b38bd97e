__global int launches = 7;
__global int sums[64];

__kernel void accumulate(void) {
    const int at = get_global_id(0);
    sums[at] += at;
    if (at == 0) launches++;
}

__kernel void report(__global int *totals) { totals[get_global_id(0)] = sums[get_global_id(0)] + launches; }
