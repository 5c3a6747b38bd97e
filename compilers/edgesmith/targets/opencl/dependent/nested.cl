/* For a program with barriers in nested branches, which PoCL 3.1 miscompiles. */
#ifdef POCL_DEVICE_ADDRESS_BITS
#error "PoCL cannot run these kernels, which are scheduled for an NVIDIA GPU. Compile the model with --hardware native."
#endif
