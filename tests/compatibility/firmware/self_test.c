int net_self_test(void);

int main(void) { return net_self_test(); }
