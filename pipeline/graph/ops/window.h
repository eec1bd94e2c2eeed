/* What the layers that slide a window over an image or a sequence have in common. `window` is where
 * the window's attributes begin among a layer's, and `in` is the shape that it slides over. */
#ifndef WEIR_PIPELINE_GRAPH_OPS_WINDOW_H
#define WEIR_PIPELINE_GRAPH_OPS_WINDOW_H

#include "pipeline/graph/operation.h"

/* All but the flags are pairs. */
enum {
    WEIR_WINDOW_SIZE = 0,
    WEIR_WINDOW_STRIDE = 2,
    WEIR_WINDOW_SAME = 4,
    WEIR_WINDOW_PAD,
    WEIR_WINDOW_CAUSAL = WEIR_WINDOW_PAD + 2,
    WEIR_WINDOW_DILATION,
    WEIR_WINDOW_ATTRIBUTES = WEIR_WINDOW_DILATION + 2,
};

/* It bounds a window's cells too, so that a float can number them. */
enum { WEIR_MOST_WINDOW = 1 << 24 };

/* A stride of 0 stands for the size. */
#define WEIR_WINDOW(stride)                                                                        \
    WEIR_PAIR("size", WEIR_ATTRIBUTE_REQUIRED, 1, WEIR_MOST_WINDOW),                               \
        WEIR_PAIR("stride", WEIR_ATTRIBUTE_NAMED, 1, WEIR_MOST_WINDOW, .preset = (stride)),        \
        {"same", WEIR_ATTRIBUTE_FLAG}, WEIR_PAIR("pad", WEIR_ATTRIBUTE_NAMED, 0, WEIR_MOST_WINDOW)

#define WEIR_FILTER_WINDOW                                                                         \
    WEIR_WINDOW(1), {"causal", WEIR_ATTRIBUTE_FLAG},                                               \
        WEIR_PAIR("dilation", WEIR_ATTRIBUTE_NAMED, 1, WEIR_MOST_WINDOW, .preset = 1)

#define WEIR_WINDOW_USAGE ":stride=S, :same or :pad=P (less than the size) or :causal, :dilation=D"

bool weir_window_check(const double *window);
/* Whether the window suits a shape of this rank. */
weir_status weir_window_check_input(const double *window, weir_shape in, weir_error *err);
/* That, and the shape of the result if it has so many channels. */
weir_status weir_window_infer(const double *window, weir_shape in, int channels, weir_shape *out,
                              weir_error *err);
weir_sliding weir_window_sliding(const double *window, weir_shape in, int rows);
/* Adds to the window's padding, if `earlier` only pads with zeros and every window still meets the
 * input. The far ends may then differ from the near ones, so the count of windows must be taken
 * from the node's output, as weir_window_sliding_to does. */
bool weir_window_absorb_padding(double *window, const weir_node *earlier);
weir_sliding weir_window_sliding_to(const double *window, weir_shape in, weir_shape out, int rows);
/* A size for each axis of the window, and then these two. */
weir_shape weir_window_kernel(const double *window, weir_shape in, int next_to_last, int last);

/* The two directions of a layer whose inputs are x, a kernel and perhaps a bias. They fill in the
 * buffers of `args`. */
void weir_window_convolve(weir_lowering *to, weir_conv_args args);
void weir_window_convolve_back(weir_lowering *to, weir_conv_args args);

/* Begins an operator on the node's input and weights, with the kernel's last axis first. */
void weir_window_begin_onnx(weir_exporter *to, const weir_node *node, const char *op);
/* Sets the attributes that describe a sliding. `pads_after` is below and to the right. */
void weir_sliding_set_onnx(weir_onnx *onnx, const weir_sliding *s, int axes, const int *pads_after);
/* Sets them for a window, and ends the operator. */
weir_onnx_value weir_window_end_onnx(weir_onnx *onnx, const double *window, weir_shape in);

#endif
