/* Preloaded, it makes an OpenCL device look like a phone's: no doubles, and division by a reciprocal. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info fact, size_t size, void *value, size_t *written) {
    const __typeof__(&clGetDeviceInfo) real = dlsym(RTLD_NEXT, "clGetDeviceInfo");
    const cl_int code = real(device, fact, size, value, written);
    cl_device_fp_config *const config = value;
    if (config && fact == CL_DEVICE_SINGLE_FP_CONFIG) *config &= ~CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    if (config && fact == CL_DEVICE_DOUBLE_FP_CONFIG) *config = 0;
    return code;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void (*notify)(cl_program, void *), void *data) {
    const __typeof__(&clBuildProgram) real = dlsym(RTLD_NEXT, "clBuildProgram");
    char loose[1024];
    snprintf(loose, sizeof loose, "%s -cl-unsafe-math-optimizations", options);
    return real(program, count, devices, loose, notify, data);
}
