typedef struct {
    es_address first, stop;
    long least;
} query;

__kernel void answer(ES_SVM_PARAMETER(shared)) {
    __global query *asked = (__global query *)shared + get_global_id(0);
    __global int *stop = ES_FOLLOW(int, shared, asked->stop);
    int least = INT_MAX;
    for (__global int *at = ES_FOLLOW(int, shared, asked->first); at < stop; at++) least = min(least, *at);
    asked->least = least;
}
