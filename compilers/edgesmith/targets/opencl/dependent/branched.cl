/* For a program whose sizes choose between branches with barriers. PoCL 3.1 gives wrong results for some, which are right
 * on Oclgrind and on NVIDIA's GPUs. */
#ifdef POCL_DEVICE_ADDRESS_BITS
#error "PoCL cannot run these kernels, which are scheduled for a GPU. Compile the model with --hardware native."
#endif
