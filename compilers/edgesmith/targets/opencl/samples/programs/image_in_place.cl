__kernel void mirror(__read_write image2d_t image) {
    const int y = get_global_id(0), width = get_image_width(image);
    for (int x = 0; x < width / 2; x++) {
        const int2 left = (int2)(x, y), right = (int2)(width - 1 - x, y);
        const uint4 first = read_imageui(image, left), second = read_imageui(image, right);
        write_imageui(image, left, second.yzwx);
        write_imageui(image, right, first.yzwx);
    }
}
