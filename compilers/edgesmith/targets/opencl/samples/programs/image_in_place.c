/* One kernel both reads and writes an image: it mirrors each row and turns the colours round. */
#include "sample.h"

enum { WIDTH = 24, HEIGHT = 32 };

void image_in_place(sample *s) {
    cl_uchar before[HEIGHT][WIDTH][4], after[HEIGHT][WIDTH][4];
    for (size_t i = 0; i < sizeof before; i++) ((cl_uchar *)before)[i] = (cl_uchar)random_below(s, 256);
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = WIDTH, .image_height = HEIGHT};
    cl_int status;
    const cl_mem image =
        clCreateImage(s->layer.context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, &format, &shape, before, &status);
    require(s, status, "clCreateImage");
    const cl_kernel mirror = kernel(s, "mirror");
    pass(s, mirror, 0, image);
    launch(s, mirror, HEIGHT, 32);
    const size_t origin[3] = {0}, region[3] = {WIDTH, HEIGHT, 1};
    require(s, clEnqueueReadImage(s->layer.queue, image, CL_TRUE, origin, region, 0, 0, after, 0, NULL, NULL),
            "clEnqueueReadImage");
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            for (int c = 0; c < 4; c++)
                expect(after[y][x][c], before[y][WIDTH - 1 - x][(c + 1) % 4], "a colour of pixel", y * WIDTH + x);
}
