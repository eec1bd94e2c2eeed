#include "pipeline/fit/batch.h"

#include "base/arena.h"
#include "base/context.h"

enum { MOST_SLICES = 64 }; /* Each adds its operations to the programs. */

int weir_batch_even_slice(int batch_rows, int64_t most_rows) {
    int64_t slices = weir_divide_up(batch_rows, WEIR_MAX(most_rows, 1));
    return (int)weir_divide_up(batch_rows, WEIR_MIN(slices, MOST_SLICES));
}

/* Over one row, batch norm would make every row the same, or remove each image's own level and
 * contrast. Format 1 allowed it. */
weir_status weir_batch_check(const weir_model *model, weir_batching batching, int64_t train_rows,
                             weir_error *err) {
    const int least = weir_graph_normalised_rows(&model->graph);
    if (model->format == 1 || least == 0 || batching.rows / batching.ranks > 1) return WEIR_OK;
    const bool has_more_rows = batching.rows < train_rows;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "batch norm cannot take statistics from the one row that %s; %s %d%s, or a "
                     "--model without batchnorm",
                     batching.ranks > 1 ? "a rank has of each batch" : "each batch has",
                     has_more_rows ? "use --batch" : "use", least * batching.ranks,
                     has_more_rows ? " or more" : " training rows or more");
}

void weir_batch_advise(const weir_model *model, int batch_rows, const weir_context *context) {
    const int least = weir_graph_normalised_rows(&model->graph);
    if (batch_rows > 1 && batch_rows < least)
        weir_notice(
            context,
            "batch norm's statistics of %d rows are mostly noise; --batch %d or more would suit it",
            batch_rows, least);
}

weir_status weir_batch_check_ranks(const weir_model *model, weir_batching batching,
                                   const weir_context *context, weir_error *err) {
    const int ranks = batching.ranks, least = weir_graph_normalised_rows(&model->graph);
    if (ranks < 2) return WEIR_OK;
    if (batching.rows < ranks)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "a batch of %d rows leaves some of the %d ranks without any; --batch is "
                         "for all ranks together",
                         batching.rows, ranks);
    if (batching.rows / ranks < least)
        weir_notice(
            context,
            "batch norm sees only its own rank's rows, here %d; --batch %d or more would suit it",
            batching.rows / ranks, least * ranks);
    return WEIR_OK;
}

json_t *weir_batch_describe_slices(const weir_model *model, weir_batching batching) {
    return json_sprintf(
        "%d of the batch's %d rows at a time; %s", batching.slice_rows,
        weir_batch_rank_rows(batching),
        weir_graph_normalised_rows(&model->graph) > 0
            ? "batch norm takes its statistics over those alone, which changes the result"
            : "the mathematics is the same, and the time about so");
}
