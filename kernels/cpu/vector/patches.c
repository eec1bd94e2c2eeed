/* Convolution as a product with the matrix whose rows are the patches. That matrix exists only a
 * block at a time, in the cache. This way suits any shape, and the copying costs little beside the
 * product once there are many filters. Each group of the filters has a product of its own. */
#include "kernels/cpu/vector/band.h"

/* Some patches by some of their floats. The step is no power of two, which would crowd a column
 * into a few of the cache's sets. */
typedef struct block {
    weir_span patches, depth;
    float *at;
    int64_t step;
} block;

/* Starts with a block of zeros, and goes through the depth for each piece of the patches. */
static bool next_block(block *b, weir_span patches, weir_span depth) {
    if (span_length(depth) <= 0) return false;
    if (b->step == 0 || b->depth.end == depth.end) {
        int64_t first = b->step == 0 ? patches.first : b->patches.end;
        if (first >= patches.end) return false;
        b->patches = next_piece(patches, first, WEIR_BLOCK_PATCHES, TILE_ROWS_UNIT);
        b->depth.end = depth.first;
    }
    b->depth = next_piece(depth, b->depth.end, WEIR_BLOCK_DEPTH, WEIR_LINE_FLOATS);
    b->step = weir_whole_lines(span_length(b->depth)) | WEIR_LINE_FLOATS;
    return true;
}

/* Stores whole vectors. What that spills is zeros, and the block is filled from left to right. */
INLINE void floats_copy_ahead(float *to, const float *from, int64_t count) {
    EACH_VECTOR(0, count, vec_store(to + at, vec_load(from + at, lanes), LANES));
}

/* The part of a patch that is not padding, and where its corner would be among the images. */
typedef struct patch {
    weir_span runs, floats;
    int64_t corner;
} patch;

INLINE void exchange_patch(const weir_sliding *s, patch p, weir_span depth, float *copy,
                           float *images, bool fills) {
    for (int64_t run = p.runs.first; run < p.runs.end; run++) {
        const int64_t start = run * weir_run_floats(s);
        const weir_span some = span_within(depth, start + p.floats.first, start + p.floats.end);
        if (span_length(some) <= 0) continue;
        float *cells = images + (p.corner + run * image_row_floats(s) + some.first - start);
        if (fills)
            floats_copy_ahead(copy + (some.first - depth.first), cells, span_length(some));
        else
            floats_add(cells, copy + (some.first - depth.first), span_length(some));
    }
}

/* Fills the block from `images`, or adds it to those of their rows that are `owned`. */
INLINE void exchange(const weir_sliding *s, block b, float *images, bool fills, weir_span owned) {
    const int64_t run_floats = weir_run_floats(s), row_floats = image_row_floats(s);
    const weir_span runs = {b.depth.first / run_floats, weir_divide_up(b.depth.end, run_floats)};
    for (int64_t row = b.patches.first / s->out_width; row * s->out_width < b.patches.end; row++) {
        const int64_t image_top = row / s->out_height * s->height, first = row * s->out_width;
        const int64_t top = image_top + row % s->out_height * s->stride_down - s->pad_top;
        const weir_span rows = span_within(owned, image_top, image_top + s->height);
        const weir_span patches = span_within(b.patches, first, first + s->out_width);
        patch p = {span_within(runs, rows.first - top, rows.end - top)};
        for (int64_t i = patches.first; i < patches.end; i++, b.at += b.step) {
            const int64_t left = ((i - first) * s->stride_across - s->pad_left) * s->channels;
            p.floats = span_within((weir_span){0, run_floats}, -left, row_floats - left);
            p.corner = top * row_floats + left;
            if (fills &&
                (span_length(p.runs) < span_length(runs) || span_length(p.floats) < run_floats))
                floats_clear(b.at, span_length(b.depth));
            exchange_patch(s, p, b.depth, b.at, images, fills);
        }
    }
}

/* Exchanges `count` floats of each of some patches in a row, with the cells that lie `left` columns
 * beside those patches' corners in `line`. That is NULL if it is padding, or another part's. */
INLINE void exchange_cell(const weir_sliding *s, block b, float *line, int64_t left, int count,
                          bool fills) {
    for (int64_t i = b.patches.first; i < b.patches.end; i++, b.at += b.step) {
        const int64_t column = i * s->stride_across + left;
        float *cell = line && column >= 0 && column < s->width ? line + column * s->channels : NULL;
        if (fills)
            EACH_VECTOR(0, count,
                        vec_store(b.at + at, cell ? vec_load(cell + at, lanes) : (vec){0}, lanes));
        else if (cell)
            floats_add(cell, b.at, count);
    }
}

/* As `exchange`, for patches whose cells lie apart and give only so many `channels` each. */
INLINE void exchange_cells(const weir_sliding *s, int channels, block b, float *images, bool fills,
                           weir_span owned) {
    for (int64_t row = b.patches.first / s->out_width; row * s->out_width < b.patches.end; row++) {
        const int64_t image_top = row / s->out_height * s->height, first = row * s->out_width;
        const int64_t top = image_top + row % s->out_height * s->stride_down - s->pad_top;
        const weir_span rows = span_within(owned, image_top, image_top + s->height);
        block some = b;
        some.patches = span_within((weir_span){0, s->out_width}, b.patches.first - first,
                                   b.patches.end - first);
        some.at += (first + some.patches.first - b.patches.first) * b.step;
        for (int done = (int)b.depth.first, count; done < b.depth.end; done += count) {
            const int cell = done / channels, channel = done % channels;
            const int64_t line = top + (int64_t)(cell / s->window_width) * s->dilation_down;
            const bool inside = line >= rows.first && line < rows.end;
            count = WEIR_MIN(channels - channel, (int)b.depth.end - done);
            exchange_cell(s, some, inside ? images + line * image_row_floats(s) + channel : NULL,
                          cell % s->window_width * s->dilation_across - s->pad_left, count, fills);
            some.at += count;
        }
    }
}

INLINE void exchange_group(const weir_conv_args *conv, int64_t group, const block *b, float *images,
                           bool fills, weir_span owned) {
    const weir_sliding s = conv->shape;
    const int channels = s.channels / conv->groups;
    if (weir_has_whole_runs(conv))
        exchange(&s, *b, images, fills, owned);
    else
        exchange_cells(&s, channels, *b, images + group * channels, fills, owned);
}

static void fill_block(const weir_conv_args *conv, int64_t group, const block *b) {
    exchange_group(conv, group, b, (float *)conv->x, true,
                   (weir_span){0, (int64_t)conv->shape.rows * conv->shape.height});
}

static weir_span whole_depth(const weir_conv_args *conv) {
    return (weir_span){0, weir_patch_floats(&conv->shape) / conv->groups};
}

static int group_filters(const weir_conv_args *conv) { return conv->filters / conv->groups; }

/* Where a group's columns begin in a row of the kernel, of y, or of their gradients. */
static int64_t place_of(const weir_conv_args *conv, int64_t row, int64_t group) {
    return row * conv->filters + group * group_filters(conv);
}

static weir_span patches_of(const weir_cpu_task *task, weir_task_part part) {
    return weir_share(weir_count_windows(&task->conv.conv.shape), 1, part.index, task->parts);
}

bool weir_run_conv_patches(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_args *conv = &task->conv.conv;
    const weir_span patches = patches_of(task, part), depth = whole_depth(conv);
    for (block b = {.at = part.room}; next_block(&b, patches, depth);)
        for (int group = 0; group < conv->groups; group++) {
            weir_product p = {
                span_length(b.patches),
                group_filters(conv),
                span_length(b.depth),
                .a = {b.at, b.step, 1},
                .b = {conv->kernel + place_of(conv, b.depth.first, group), conv->filters, 1},
                .c = conv->y + place_of(conv, b.patches.first, group),
                .c_row_step = conv->filters,
                .accumulates = b.depth.first > 0};
            if (b.depth.end == depth.end) {
                p.bias = conv->bias ? conv->bias + place_of(conv, 0, group) : NULL;
                p.activation = conv->activation;
            }
            fill_block(conv, group, &b);
            weir_product_multiply(&p, part.scratch->panel);
        }
    return true;
}

/* Each part sums some groups, or else some rows, of dkernel over all the patches. */
bool weir_run_conv_dkernel_patches(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_args *conv = &task->conv.conv;
    const weir_span patches = {0, weir_count_windows(&conv->shape)};
    weir_span groups = {0, conv->groups}, depth = whole_depth(conv);
    if (conv->groups >= task->parts)
        groups = part_rows(task, part, conv->groups);
    else
        depth = lines_of(task, part, depth.end);
    for (block b = {.at = part.room}; next_block(&b, patches, depth);)
        for (int64_t group = groups.first; group < groups.end; group++) {
            weir_product p = {
                span_length(b.depth),
                group_filters(conv),
                span_length(b.patches),
                .a = {b.at, 1, b.step},
                .b = {conv->dy + place_of(conv, b.patches.first, group), conv->filters, 1},
                .c = conv->dkernel + place_of(conv, b.depth.first, group),
                .c_row_step = conv->filters,
                .accumulates = conv->accumulates || b.patches.first > 0};
            fill_block(conv, group, &b);
            weir_product_multiply(&p, part.scratch->panel);
        }
    return true;
}

/* The gradient of a block's patches. */
static weir_product dx_product(const weir_conv_args *conv, int group, const block *b) {
    return (weir_product){
        span_length(b->patches),
        span_length(b->depth),
        group_filters(conv),
        .a = {conv->dy + place_of(conv, b->patches.first, group), conv->filters, 1},
        .b = {conv->kernel + place_of(conv, b->depth.first, group), 1, conv->filters},
        .c = b->at,
        .c_row_step = b->step};
}

/* Where each patch is one cell of the image, its gradient is that cell's. */
bool weir_run_conv_dx_pointwise(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_args *conv = &task->conv.conv;
    const weir_span patches = patches_of(task, part);
    for (block b = {0}; next_block(&b, patches, whole_depth(conv));) {
        weir_product p = dx_product(conv, 0, &b);
        p.c_row_step = conv->shape.channels;
        p.c = conv->dx + b.patches.first * p.c_row_step + b.depth.first;
        p.bias = conv->bias ? conv->bias + b.depth.first : NULL;
        p.activation = conv->activation;
        weir_product_multiply(&p, part.scratch->panel);
    }
    return true;
}

/* The patches that cover any of these rows of the batch. */
static weir_span patches_over(const weir_sliding *s, weir_span rows) {
    const int64_t first = rows.first / s->height, last = (rows.end - 1) / s->height;
    const weir_span within = {rows.first - first * s->height, rows.end - last * s->height};
    const weir_span over = windows_over(s, within);
    return (weir_span){(first * s->out_height + WEIR_MIN(over.first, s->out_height)) * s->out_width,
                       (last * s->out_height + over.end) * s->out_width};
}

/* The first row of the batch that the patch of this number, or a later one, may cover. */
static int64_t top_of(const weir_sliding *s, int64_t number) {
    const int64_t row = number / s->out_width;
    const int64_t top = row % s->out_height * s->stride_down - s->pad_top;
    return row / s->out_height * s->height + WEIR_MAX(0, top);
}

/* `open` is the rows of dx that are being summed. A row is cleared when it is reached and finished
 * when it is passed, both while it is in the cache. */
static weir_span move_open_rows(const weir_conv_args *conv, weir_span open, weir_span next) {
    const weir_sliding *s = &conv->shape;
    next.end = WEIR_MAX(open.end, next.end);
    next.first = WEIR_MAX(open.first, WEIR_MIN(next.first, next.end));
    floats_clear(conv->dx + open.end * image_row_floats(s),
                 (next.end - open.end) * image_row_floats(s));
    weir_product_finish(&(weir_product){(int)(next.first - open.first) * s->width, s->channels,
                                        .activation = conv->activation, .bias = conv->bias,
                                        .c = conv->dx + open.first * image_row_floats(s),
                                        .c_row_step = s->channels});
    return next;
}

/* Each part owns some rows of dx, so patches that straddle a boundary are computed on both sides.
 */
bool weir_run_conv_dx(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_args *conv = &task->conv.conv;
    const weir_sliding *s = &conv->shape;
    const weir_span owned = rows_of(task, part, s->rows, s->height);
    if (span_length(owned) == 0) return true;
    const weir_span patches = patches_over(s, owned);
    weir_span open = {owned.first, owned.first};
    for (block b = {.at = part.room}; next_block(&b, patches, whole_depth(conv));) {
        const int64_t bottom = top_of(s, b.patches.end - 1) + weir_window_rows(s);
        open = move_open_rows(conv, open, span_within(owned, top_of(s, b.patches.first), bottom));
        for (int group = 0; group < conv->groups; group++) {
            const weir_product p = dx_product(conv, group, &b);
            weir_product_multiply(&p, part.scratch->panel);
            exchange_group(conv, group, &b, conv->dx, false, owned);
        }
    }
    move_open_rows(conv, open, (weir_span){owned.end, owned.end});
    return true;
}
