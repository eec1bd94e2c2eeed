/* The small networks that images, masks and autoencoders get where no model is named. Their depth
 * follows the size of the rows. */
#include "pipeline/model/vision/network.h"

static int shorter_side(const weir_network *net, int x) {
    const weir_shape shape = weir_network_shape(net, x);
    return WEIR_MIN(shape.sizes[0], shape.sizes[1]);
}

static bool is_over(const weir_network *net, int x, int side) {
    return net->e.status == WEIR_OK && shorter_side(net, x) > side;
}

static int halve(weir_network *net, int x, int filters) {
    return weir_network_convolve(net, x,
                                 (weir_conv_unit){"down", "down_bn", filters, 3, 2, "relu"});
}

/* A residual network for images of 32 pixels or so. Strides first bring a larger one down to that.
 */
int weir_build_convnet(weir_network *net) {
    enum { LARGEST_SIDE = 48, STAGES = 3, FIRST_WIDTH = 32 };
    int x = 0, stage = 0;
    for (; is_over(net, x, LARGEST_SIDE); stage++) {
        weir_network_enter(net, "stem.%d", stage);
        x = halve(net, x, stage == 0 ? FIRST_WIDTH / 2 : FIRST_WIDTH);
    }
    weir_network_enter(net, "stem");
    x = weir_network_convolve(net, x, (weir_conv_unit){"conv", "bn", FIRST_WIDTH, 3, 1, "relu"});
    weir_network_end_block(net, x);
    for (stage = 1; stage <= STAGES; stage++) {
        const int width = FIRST_WIDTH << WEIR_MIN(stage, 2);
        weir_network_enter(net, "stage.%d", stage);
        x = halve(net, x, width);
        x = weir_network_merge(net, "add", weir_network_convolve_twice(net, x, width), x, "add");
        weir_network_end_block(net, x);
    }
    return weir_network_end(net, "classifier", x);
}

int weir_build_unet(weir_network *net) {
    enum { LEVELS = 5, LEAST_SIDE = 8, FIRST_WIDTH = 16, MOST_WIDTH = 128 };
    int x = 0;
    for (int level = 0; level == 0 || (level < LEVELS && is_over(net, x, LEAST_SIDE)); level++) {
        weir_network_enter(net, "encoder.%d", level);
        if (level > 0) x = weir_network_add(net, "pool", x, "maxpool:2:same");
        x = weir_network_convolve_twice(net, x, WEIR_MIN(FIRST_WIDTH << level, MOST_WIDTH));
        weir_network_end_block(net, x);
    }
    return weir_network_decode(net, x);
}

static int add_dense(weir_network *net, const char *name, int x, int units, bool activates) {
    x = weir_network_add(net, name, x, "dense:%d", units);
    if (activates) x = weir_network_add(net, weir_phrase_of("%s.act", name).text, x, "silu");
    weir_network_list(net, name);
    return x;
}

/* The code must be too small to hold a row that is unlike the others. */
static int reconstruct_vector(weir_network *net) {
    const int values = (int)weir_shape_count(net->task.input);
    const int hidden = WEIR_MIN(WEIR_MAX(4 * values, 32), 256), code = (int)fmin(sqrt(values), 64);
    int x = add_dense(net, "encoder", 0, hidden, true);
    x = add_dense(net, "code", x, code, false);
    return add_dense(net, "reconstruction", add_dense(net, "decoder", x, hidden, true), values,
                     false);
}

static int convolve(weir_network *net, int x, int filters, int stride) {
    x = weir_network_add(net, "conv", x, "conv:%d:3:stride=%d:same", filters, stride);
    x = weir_network_add(net, "act", x, "silu");
    weir_network_list(net, net->module);
    return x;
}

int weir_build_autoencoder(weir_network *net) {
    enum { LEAST_SIDE = 8, MOST_LEVELS = 12, CODE_VALUES = 64 };
    if (net->task.input.rank != 3 || net->task.sequence.is_signal || !is_over(net, 0, LEAST_SIDE))
        return reconstruct_vector(net);
    int images[MOST_LEVELS + 1] = {0}, levels = 0;
    for (; levels < MOST_LEVELS && is_over(net, images[levels], LEAST_SIDE); levels++) {
        weir_network_enter(net, "encoder.%d", levels);
        images[levels + 1] = convolve(net, images[levels], 16 << WEIR_MIN(levels, 2), 2);
    }
    weir_network_enter(net, "%s", "");
    const weir_shape least = weir_network_shape(net, images[levels]);
    const int code = (int)fmin(sqrt(weir_shape_count(net->task.input)), CODE_VALUES);
    int x = add_dense(net, "code", images[levels], code, false);
    x = add_dense(net, "decoder", x, (int)weir_shape_count(least), true);
    x = weir_network_add(net, "grid", x, "reshape:%d:%d:%d", least.sizes[0], least.sizes[1],
                         least.sizes[2]);
    while (levels-- > 0) {
        weir_network_enter(net, "decoder.%d", levels);
        x = convolve(net, weir_network_resize_to(net, x, weir_network_shape(net, images[levels])),
                     16 << WEIR_MIN(WEIR_MAX(levels - 1, 0), 2), 1);
    }
    weir_network_enter(net, "%s", "");
    x = weir_network_add(net, "reconstruction", x, "conv:%d:3:same", weir_network_channels(net, 0));
    weir_network_list(net, "reconstruction");
    return x;
}
