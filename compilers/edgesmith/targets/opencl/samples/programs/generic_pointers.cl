int sum(const int *four) { return four[0] + four[1] + four[2] + four[3]; }

__kernel void add(__global const int *values, __global int *sums) {
    __local int doubled[32][4];
    int tripled[4];
    const int at = get_global_id(0), item = get_local_id(0);
    for (int i = 0; i < 4; i++) {
        doubled[item][i] = 2 * values[4 * at + i];
        tripled[i] = 3 * values[4 * at + i];
    }
    const int *places[3] = {values + 4 * at, doubled[item], tripled};
    sums[at] = sum(places[at % 3]);
}
