/* A number becomes a piecewise-linear function of itself, after Gorishniy, Rubachev and Babenko
 * (2022): a ramp for each bin, times a kernel of the column's own. A coded category picks a row of
 * its table. All other inputs, and the numbers too, follow as they are, each times a learnt factor.
 */
#include "pipeline/model/embed.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/arena.h"
#include "pipeline/model/composite.h"
#include "pipeline/model/spec.h"

enum { WIDTH, BINS, L1 };

/* Embeddings start small, and the ramps are magnified so that they still learn quickly. */
static const float INITIAL_SPREAD = 0.1F;
static const double RAMP_GAIN = 4;

const weir_op_def weir_layer_embed = {
    .name = "embed",
    .inputs = 1,
    .attributes = {[WIDTH] = {"width", WEIR_ATTRIBUTE_REQUIRED, 1, 1024},
                   [BINS] = {"bins", WEIR_ATTRIBUTE_NAMED, 1, 1024, 32},
                   [L1] = {"l1", WEIR_ATTRIBUTE_NAMED, 0, 1, .real = true}},
    .usage = "the width of each column's vector, from 1 to 1024, as in embed:8, and then perhaps "
             ":bins=N and :l1=X",
};

bool weir_text_embeds(const char *text) {
    struct stat file;
    /* A pipe can be read only once. */
    if (*text == '@' && (stat(text + 1, &file) != 0 || !S_ISREG(file.st_mode))) return false;
    char *line = NULL;
    bool embeds = false;
    if (weir_spec_read(text, &line, &(weir_error){0}) == WEIR_OK) {
        char *rest = line;
        embeds = strcasecmp(weir_next_field(&rest, ":,"), weir_layer_embed.name) == 0;
    }
    free(line);
    return embeds;
}

typedef struct embedder {
    weir_expansion e;
    weir_model *model;
    const weir_schema *table;
    int x, members, width;
    int *pieces; /* (columns + 1): room for the tensors that one concat joins. */
    int *parts;  /* (columns + 2): the same for the whole layer's. */
    int part_count;
    float l1;
} embedder;

#define unary(self, suffix, x, ...)                                                                \
    weir_expansion_add(&(self)->e, suffix, (int[]){x}, 1, __VA_ARGS__)
#define binary(self, suffix, a, b, text)                                                           \
    weir_expansion_add(&(self)->e, suffix, (int[]){a, b}, 2, text)

static weir_tensor *tensor_at(const embedder *self, int tensor) {
    return &self->model->graph.tensors[tensor];
}

static int add_weight(embedder *self, const char *name, weir_shape shape, weir_initializer start) {
    int tensor = 0;
    if (self->e.status == WEIR_OK)
        self->e.status = weir_graph_add_weight(self->e.graph, name, WEIR_TENSOR_PARAMETER, shape,
                                               start, &tensor, self->e.err);
    return tensor;
}

static int join(embedder *self, const char *suffix, const int *parts, int count) {
    return count == 1 ? *parts : weir_expansion_add(&self->e, suffix, parts, count, "concat");
}

static bool is_number(const weir_schema *table, int column) {
    return column < table->shape[0] &&
           (!table->features || table->features[column].kind != WEIR_COLUMN_CATEGORY);
}

/* The derived inputs count as one more column. */
static bool is_uncoded(const weir_schema *table, int column) {
    return column == table->shape[0] || !table->features || !table->features[column].is_coded;
}

/* The inputs of the columns that `takes` picks, as one vector; or -1 if there are none. */
static int gather(embedder *self, const char *suffix, bool (*takes)(const weir_schema *, int)) {
    const int columns = self->table->shape[0], all = (int)tensor_at(self, self->x)->count;
    int count = 0;
    for (int column = 0, first = 0, input = 0; column <= columns + 1; column++) {
        const int end = column < columns ? input + weir_column_inputs(self->table, column) : all;
        if (column > columns || !takes(self->table, column)) {
            if (input - first == all) return self->x;
            if (input > first)
                self->pieces[count++] = unary(self, weir_phrase_of("%s_%d", suffix, first).text,
                                              self->x, "slice:0:%d:%d:1", first, input - first);
            first = end;
        }
        input = end;
    }
    return count > 0 ? join(self, suffix, self->pieces, count) : -1;
}

static void embed_numbers(embedder *self, int bins) {
    int x = gather(self, "_numbers", is_number);
    if (x < 0) return;
    const int count = (int)tensor_at(self, x)->count, members = self->members;
    const weir_shape shape = {2, {count, bins}};
    const int middles = add_weight(self, "embed.middles", shape, (weir_initializer){0});
    const int slopes = add_weight(self, "embed.slopes", shape, (weir_initializer){0});
    x = unary(self, "_columns", x, "reshape:%d:1", count);
    x = binary(self, "_placed", binary(self, "_centred", x, middles, "subtract"), slopes,
               "multiply");
    x = unary(self, "_ramps", x, "clip:least=-1:most=1");
    x = unary(self, "_scaled", x, "affine:scale=%.3g", RAMP_GAIN / sqrt(bins));
    x = unary(self, "_bins", x, "dense:%d:grouped:nobias", members * self->width);
    if (self->e.status != WEIR_OK) return;
    tensor_at(self, x - 1)->start.spread = INITIAL_SPREAD;
    tensor_at(self, x - 1)->regularizer.l1 = self->l1;
    tensor_at(self, middles)->frozen = tensor_at(self, slopes)->frozen = true;
    self->model->bins.middles = middles;
    self->model->bins.slopes = slopes;
    if (members > 1) {
        x = unary(self, "_by_column", x, "reshape:%d:%d:%d", count, members, self->width);
        x = unary(self, "_by_member", x, "transpose:0:1:2");
    }
    self->parts[self->part_count++] =
        unary(self, "_vectors", x, "reshape:%d:%d", members, count * self->width);
}

/* A table starts at zero, so a name that training never met gives what an unknown one does. */
static void embed_category(embedder *self, int column, int input) {
    const int names = self->table->features[column].categories.count;
    int x = unary(self, weir_phrase_of("_code_%d", column).text, self->x, "slice:0:%d:1:1", input);
    x = unary(self, weir_phrase_of("_token_%d", column).text, x, "tokens:%d:lenient", names);
    x = unary(self, weir_phrase_of("_category_%d", column).text, x, "embedding:%d:%d", names,
              self->members * self->width);
    if (self->e.status != WEIR_OK) return;
    tensor_at(self, x - 1)->start.spread = 0;
    tensor_at(self, x - 1)->lazy = true;
    self->parts[self->part_count++] = unary(self, weir_phrase_of("_vector_%d", column).text, x,
                                            "reshape:%d:%d", self->members, self->width);
}

static void scale_others(embedder *self) {
    const int x = gather(self, "_others", is_uncoded);
    if (x < 0) return;
    const weir_shape shape = {2, {self->members, (int)tensor_at(self, x)->count}};
    const int factors =
        add_weight(self, "embed.factors", shape, (weir_initializer){INITIAL_SPREAD});
    tensor_at(self, factors)->regularizer.l1 = self->l1;
    self->parts[self->part_count++] = binary(self, "_weighted", x, factors, "multiply");
}

static weir_status check_place(weir_model_task task, int x, weir_error *err) {
    if (!task.table || task.format == 1)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "it is for the columns of a table or an (N, F) array; leave it out");
    if (x != 0) return weir_fail(err, WEIR_ERR_USAGE, "it must be the first layer");
    for (int i = 0; i < task.table->shape[0]; i++)
        if (weir_column_inputs(task.table, i) > WEIR_MOST_ONE_HOT)
            return weir_fail(err, WEIR_ERR_USAGE,
                             "it needs '%s' as codes, but that column is fed one-hot, as another "
                             "model of the study or of --init takes it; begin all of them with "
                             "embed, or train them apart",
                             task.table->features[i].name);
    return WEIR_OK;
}

weir_status weir_embed_expand(weir_model *model, const weir_layer *layer, weir_model_task task,
                              int x, int *y, weir_error *err) {
    WEIR_TRY(check_place(task, x + model->graph.node_count, err));
    const int columns = task.table->shape[0];
    int *tensors = calloc(2 * (size_t)columns + 3, sizeof *tensors);
    if (!tensors) return weir_fail_memory(err);
    embedder self = {{&model->graph, layer, {"embed"}, .err = err},
                     model,
                     task.table,
                     x,
                     WEIR_MAX(task.members, 1),
                     (int)layer->attributes[WIDTH],
                     tensors,
                     .l1 = (float)layer->attributes[L1]};
    self.parts = self.pieces + columns + 1;
    embed_numbers(&self, model->bins.count = (int)layer->attributes[BINS]);
    for (int i = 0, input = 0; i < columns; input += weir_column_inputs(task.table, i++))
        if (!is_uncoded(task.table, i)) embed_category(&self, i, input);
    scale_others(&self);
    *y = join(&self, "_all", self.parts, self.part_count);
    if (self.members == 1) *y = unary(&self, "", *y, "flatten");
    free(tensors);
    return self.e.status;
}

void weir_embed_advise(weir_model *model, const weir_schema *table) {
    enum { SLOW_NAMES = 1000 };
    for (int i = 0; i < table->shape[0] && !model->notes; i++)
        if (weir_column_inputs(table, i) > SLOW_NAMES)
            model->notes = json_pack(
                "[o]", json_sprintf("'%s' takes an input for each of its %d names, which is slow; "
                                    "begin the model with embed:8, or leave out --model",
                                    table->features[i].name, weir_column_inputs(table, i)));
}
