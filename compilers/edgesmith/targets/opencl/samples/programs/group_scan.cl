__kernel void pack(__global const int *values, __global int *packed, __global int *counts) {
    const int value = values[get_global_id(0)], odd = value % 2;
    const int place = work_group_scan_exclusive_add(odd), count = work_group_reduce_add(odd);
    if (odd) packed[get_group_id(0) * get_local_size(0) + place] = value;
    if (get_local_id(0) == 0) counts[get_group_id(0)] = count;
}
