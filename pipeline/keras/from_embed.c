/* The nodes of `embed` and of --members, as Keras' layers. An EinsumDense holds each weight that
 * no plain layer has the shape of. */
#include <string.h>

#include "pipeline/keras/writer.h"

static json_t *einsum(weir_writer *self, const weir_node *node, json_t *x, const char *equation) {
    const weir_tensor *kernel = weir_node_input(self->graph, node, 1);
    json_t *config = json_pack("{ss so ss* sb}", "equation", equation, "output_shape",
                               weir_shape_to_json(node->out), "bias_axes",
                               node->input_count > 2 ? "bd" : NULL, "trainable", !kernel->frozen);
    return weir_write_node(self, node, "EinsumDense", config, x);
}

static json_t *product(weir_writer *self, const weir_node *node, json_t *x, const char *variant) {
    (void)variant;
    return einsum(self, node, x, node->in.rank == 1 ? "ac,bc->abc" : "abc,bc->abc");
}

/* The weight is had for each row as a product with ones. */
static json_t *difference(weir_writer *self, const weir_node *node, json_t *x,
                          const char *equation) {
    json_t *ones = weir_write_reshape(self, weir_write_rescaling(self, x, 0, 1),
                                      weir_vector(node->in.sizes[0]));
    return weir_write_binary(self, "Subtract", x, einsum(self, node, ones, equation));
}

static json_t *exchange(weir_writer *self, const weir_node *node, json_t *x,
                        const char *class_name) {
    return weir_write_node(self, node, class_name, json_pack("{s[iii]}", "dims", 2, 1, 3), x);
}

/* A code of -1, for a name that the model lacks, gives zeros. */
static json_t *category(weir_writer *self, const weir_node *node, json_t *x,
                        const char *class_name) {
    json_t *is_known =
        weir_write_with(self, "Minimum", weir_write_rescaling(self, x, 1, 1), json_real(1));
    json_t *config =
        json_pack("{si si}", "input_dim", (int)weir_layer_value(&node->layer, "vocabulary"),
                  "output_dim", weir_shape_channels(node->out));
    x = weir_write_node(self, node, class_name, config,
                        weir_write_with(self, "Maximum", x, json_real(0)));
    return weir_write_binary(self, "Multiply", x,
                             weir_write_reshape(self, is_known, (weir_shape){2, {1, 1}}));
}

const weir_keras_form *weir_keras_embed_form(const weir_graph *graph, const weir_node *node) {
    static const weir_keras_form forms[] = {
        {&weir_op_dense, einsum, "abc,bcd->abd"},      {&weir_op_multiply, product},
        {&weir_op_subtract, difference, "ab,bc->abc"}, {&weir_op_transpose, exchange, "Permute"},
        {&weir_op_embedding, category, "Embedding"},
    };
    const bool is_own = weir_layer_value(&node->layer, "grouped") != 0 ||
                        strncmp(graph->tensors[node->output].name, "embed_", strlen("embed_")) == 0;
    for (int i = 0; is_own && i < WEIR_COUNT(forms); i++)
        if (forms[i].def == node->layer.def) return &forms[i];
    return NULL;
}
