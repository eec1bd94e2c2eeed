/* Chooses how each batch norm runs, and which take over the activation after them. */
#include "kernels/cpu/planner.h"

/* Beyond this, a strip of channels does not stay cached from pass to pass. */
enum { STRIP_MOST_ROWS = 512 };

static double count_elements(const weir_batchnorm_args *b) { return (double)b->rows * b->channels; }

static void add_tall_statistics(weir_cpu_planner *p, const weir_op *op) {
    const weir_cpu_kernels *k = p->target->kernels;
    const weir_batchnorm_args *b = &op->batchnorm;
    weir_cpu_reserve_room(p, WEIR_FOLDED_COLUMN_FLOATS *
                                 weir_whole_lines(weir_folded_columns(b->channels)));
    if (op->kind == WEIR_OP_BATCHNORM_INFER) return;
    weir_cpu_add_op(p, k->tall_sums, op, count_elements(b));
    weir_cpu_add_op(p, k->tall_totals, op, count_elements(b));
}

static void add_tall_forward(weir_cpu_planner *p, const weir_op *op, weir_normalise_task t) {
    const int parts = weir_cpu_parts_for(p, count_elements(&t.batchnorm), WEIR_PART_ELEMENTS);
    t.batchnorm.fixed = op->kind == WEIR_OP_BATCHNORM_INFER;
    add_tall_statistics(p, op);
    weir_cpu_add_task(
        p, (weir_cpu_task){p->target->kernels->tall_normalise, .parts = parts, .normalise = t});
}

void weir_cpu_add_batchnorm(weir_cpu_planner *p, const weir_op *op) {
    const weir_cpu_kernels *k = p->target->kernels;
    const weir_batchnorm_args *b = &op->batchnorm;
    const bool backward = op->kind == WEIR_OP_BATCHNORM_BACKWARD;
    if (b->rows <= STRIP_MOST_ROWS) {
        weir_cpu_kernel *forward =
            op->kind == WEIR_OP_BATCHNORM ? k->batchnorm : k->batchnorm_infer;
        weir_cpu_add_op(p, backward ? k->batchnorm_backward : forward, op, count_elements(b));
    } else if (backward) {
        add_tall_statistics(p, op);
        if (b->dx || !p->tasks) weir_cpu_add_op(p, k->tall_dx, op, count_elements(b));
    } else {
        add_tall_forward(p, op, (weir_normalise_task){*b});
    }
}

/* The result may have been given the memory of what the batch norm was the last to read. */
static bool spoils_its_inputs(const weir_batchnorm_args *b) {
    const size_t row_bytes = b->channels * sizeof(float), bytes = b->rows * row_bytes;
    return (b->y != b->x && weir_overlap(b->y, bytes, b->x, bytes)) ||
           weir_overlap(b->y, bytes, b->batch_mean, row_bytes) ||
           weir_overlap(b->y, bytes, b->batch_inverse_std, row_bytes);
}

/* The bits are the same either way, so it does not matter that this depends on where buffers lie.
 * Counting allows for the two apart. */
bool weir_cpu_add_fused_batchnorm(weir_cpu_planner *p, const weir_op *first,
                                  const weir_op *second) {
    if (!p->tasks || second->kind != WEIR_OP_ACTIVATION ||
        (first->kind != WEIR_OP_BATCHNORM && first->kind != WEIR_OP_BATCHNORM_INFER))
        return false;
    const weir_batchnorm_args *b = &first->batchnorm;
    const weir_activation_args *after = &second->activation;
    weir_normalise_task t = {*b, .rectifies = after->activation == WEIR_ACTIVATION_RELU,
                             .addend = after->x == b->y ? after->addend : after->x};
    t.batchnorm.y = after->y;
    const bool read_once = after->fusable && (after->x == b->y) != (after->addend == b->y);
    const bool simple = t.rectifies || after->activation == WEIR_ACTIVATION_NONE;
    if (b->rows <= STRIP_MOST_ROWS || !read_once || !simple || spoils_its_inputs(&t.batchnorm))
        return false;
    add_tall_forward(p, first, t);
    return true;
}
