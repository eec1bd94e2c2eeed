/* A Keras model's JSON. It is imported with any "losses" and "optimizer" beside its own keys, and
 * is then planned as a --model for images, and trained if it is small. The seeds are made from the
 * importer's table, so they have every class and every loss. */
#include <fnmatch.h>
#include <stdlib.h>

#include "base/file.h"
#include "pipeline/graph/step.h"
#include "pipeline/keras/call.h"
#include "pipeline/keras/files/file.h"
#include "pipeline/keras/losses.h"
#include "tests/fuzz/fuzz.h"

#define MOST_TRAINED_WORK 3e5

static weir_dataset *images;

/* A value for each argument that has no default, or whose default leaves code out. */
static const char *const arguments[] = {
    "{'units':2,'filters':2,'kernel_size':2,'pool_size':2,'strides':1,'padding':'same','rate':0.5,"
    "'dilation_rate':1,'depth_multiplier':2,'groups':1,'stddev':0.1,'axis':-1,'keepdims':true,"
    "'projection_dim':1,'num_heads':2,'key_dim':2,'head_dim':2,'num_query_heads':2,"
    "'num_key_value_heads':1,'use_gate':true,'use_scale':true,'sliding_window':2,"
    "'return_attention_scores':true,'use_causal_mask':true,'equation':'abc,cde->aebd',"
    "'output_shape':[2,6,3],'bias_axes':'d',"
    "'epsilon':0.01,'momentum':0.5,'alpha':0.5,'negative_slope':0.1,'max_value':6,'threshold':0.5,"
    "'activation':'tanh','l1':0.1,'l2':0.1,'input_dim':9,'output_dim':2,'num_tokens':9,"
    "'num_classes':9,'output_mode':'count','scale':2,'offset':1,'cropping':1,'size':2,'n':2,"
    "'height':4,'width':5,'interpolation':'bilinear','axes':1,'dims':[2,1],'target_shape':[-1,2],"
    "'newshape':[-1,4,9],'x_min':0,'x_max':1,'source':1,'destination':2,'axis1':1,'axis2':2,"
    "'indices_or_sections':2,'repeats':2,'pad_width':[[0,0],[1,2]],'data_format':'channels_last',"
    "'cell':{'class_name':'GRUCell','config':{'units':2}},'dropout':0.5,'merge_mode':'ave',"
    "'layer':{'class_name':'GRU','config':{'units':1}},'return_sequences':true,"
    "'backward_layer':{'class_name':'SimpleRNN','config':{'units':1,'go_backwards':true}},"
    "'from_logits':true,'label_smoothing':0.1,'ignore_class':1,'delta':2,'gamma':2,'q':0.5,"
    "'apply_class_balancing':true,'beta':0.3,'reduction':'mean',"
    "'shape':[null,36],'mask_zero':true,'shared_axes':[1],'order':2}",
    "{'padding':1,'axis':1,'repeats':[1,2],'axes':[0,2,1],'threshold_value':0.5,'value':0}",
    "{'padding':[[1,0],[0,1]],'cropping':[[1,0],[0,1]],'size':[2,1]}",
    "{'padding':[[1,0],[0,1],[1,1]],'cropping':[[1,0],[0,1],[1,0]],'size':[2,1,2]}",
};

/* Each is a Reshape of the input, which the classes are tried on in turn. */
static const char *const shapes[][2] = {
    {"a", "[36]"}, {"b", "[6,6]"}, {"c", "[3,6,2]"}, {"d", "[3,3,4,1]"}};

/* With apostrophes for quotation marks. */
WEIR_PRINTF(1) static json_t *json_of(const char *format, ...) {
    char text[FUZZ_MOST_BYTES];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    for (char *at = text; (at = strchr(at, '\''));) *at = '"';
    json_t *json = json_loads(text, JSON_DECODE_ANY, NULL);
    if (!json) fuzz_abort("no JSON: %s", text);
    return json;
}

static json_t *tensor_of(const char *layer) {
    return json_of("{'config':{'keras_history':['%s',0,0]}}", layer);
}

/* Takes `config` and `args` over. */
static json_t *layer_of(const char *class_name, const char *name, json_t *config, json_t *args) {
    const bool is_operation = strncmp(class_name, "ops.", 4) == 0;
    json_object_set_new(config, "name", json_string(name));
    return json_pack("{ss ss so s[{so}]}", "module", is_operation ? "keras.ops" : "keras",
                     "class_name", class_name + (is_operation ? 4 : 0), "config", config,
                     "inbound_nodes", "args", args);
}

/* All of the `branches` are flattened, joined and given to a dense layer. */
static json_t *model_of(const json_t *branches) {
    json_t *layers =
        json_of("[{'class_name':'InputLayer','config':{'name':'x','batch_shape':[null,6,6,1]}}]");
    json_t *ends = json_pack("[o]", tensor_of("a"));
    for (int i = 0; i < WEIR_COUNT(shapes); i++)
        json_array_append_new(layers, layer_of("Reshape", shapes[i][0],
                                               json_of("{'target_shape':%s}", shapes[i][1]),
                                               json_pack("[o]", tensor_of("x"))));
    for (size_t i = 0; i < json_array_size(branches); i++) {
        json_t *branch = json_array_get(branches, i);
        const char *name = weir_json_text_at(json_object_get(branch, "config"), "name");
        const weir_path flat = weir_path_of("f%s", name);
        json_array_append(layers, branch);
        json_array_append_new(layers, layer_of("Flatten", flat.text, json_object(),
                                               json_pack("[o]", tensor_of(name))));
        json_array_append_new(ends, tensor_of(flat.text));
    }
    json_array_append_new(layers,
                          layer_of("Concatenate", "all", json_object(), json_pack("[o]", ends)));
    json_array_append_new(
        layers, layer_of("Dense", "y", json_of("{'units':2}"), json_pack("[o]", tensor_of("all"))));
    return json_pack("{ss s{so s[sii] s[sii]}}", "class_name", "Functional", "config", "layers",
                     layers, "input_layers", "x", 0, 0, "output_layers", "y", 0, 0);
}

/* Takes `json` over. */
static void write_to(fuzz_input *input, json_t *json) {
    char *text = weir_json_dump(json, JSON_COMPACT | JSON_REAL_PRECISION(6));
    *input = (fuzz_input){0};
    fuzz_add(input, text, strlen(text));
    free(text);
    json_decref(json);
}

/* `*work` is that of a row, in multiplications and values. */
static bool imports(const fuzz_input *input, double *work) {
    weir_error err;
    weir_keras_file file;
    weir_import import = {0};
    fuzz_write("input.json", input->bytes, input->size);
    bool accepted = fuzz_accepts(weir_keras_file_open(&file, "input.json", false, SIZE_MAX, &err));
    const json_t *model = json_object_get(file.architecture, "model");
    const weir_import_request request = {.model = model,
                                         .release = 215 + 100 * (int)(input->size % 3),
                                         .training_argument =
                                             (weir_training_argument)(input->size % 3),
                                         .draws_weights = true,
                                         .predicts = true,
                                         .losses = json_object_get(model, "losses"),
                                         .uses_logits = input->size % 2,
                                         .optimizer = json_object_get(model, "optimizer")};
    accepted = accepted && model && fuzz_accepts(weir_import_keras(&import, &request, &err));
    *work = weir_graph_work(&import.graph);
    for (int i = 0; i < import.graph.tensor_count; i++)
        *work += (double)import.graph.tensors[i].count;
    if (accepted && *work <= MOST_TRAINED_WORK) {
        weir_step step;
        fuzz_must(weir_step_lower(
            &step, &import.graph, NULL,
            (weir_step_form){2, 1 + (int)(input->size % 2), request.losses != NULL}, &err));
        weir_step_free(&step);
    }
    weir_import_free(&import);
    weir_keras_file_close(&file);
    return accepted;
}

/* Those of the first `sets` lists that the class takes. */
static json_t *config_for(const weir_keras_class *row, int sets) {
    const weir_path listed = weir_path_of(" %s ", row->arguments);
    json_t *config = json_object(), *value = NULL;
    for (int i = 0; i < sets; i++) {
        json_t *all = json_of("%s", arguments[i]);
        const char *key = NULL;
        json_object_foreach (all, key, value)
            if (strstr(listed.text, weir_path_of(" %s ", key).text) ||
                strstr(listed.text, weir_path_of(" %s=", key).text))
                json_object_set(config, key, value);
        json_decref(all);
    }
    return config;
}

enum { CALL_FORMS = 5 };

static json_t *call_of(int form, const char *input) {
    switch (form) {
    case 0: return json_pack("[o]", tensor_of(input));
    case 1: return json_pack("[[oo]]", tensor_of(input), tensor_of(input));
    case 2: return json_pack("[oi]", tensor_of(input), 2);
    case 3: return json_pack("[ooo]", tensor_of(input), tensor_of(input), tensor_of(input));
    default:
        return json_pack("[oo]", tensor_of(input),
                         json_of("[{'class_name':'__ellipsis__','config':{}},{'class_name':'__"
                                 "slice__','config':{'start':1,'stop':-1,'step':2}}]"));
    }
}

/* A layer of this class that the importer accepts, or NULL. */
static json_t *example_of(const weir_keras_class *row, const char *name) {
    static fuzz_input input;
    for (int sets = 1; sets <= WEIR_COUNT(arguments); sets++)
        for (int form = 0; form < CALL_FORMS; form++)
            for (int shape = 0; shape < WEIR_COUNT(shapes); shape++) {
                json_t *layer = layer_of(row->name, name, config_for(row, sets),
                                         call_of(form, shapes[shape][0]));
                json_t *alone = json_pack("[O]", layer);
                write_to(&input, model_of(alone));
                json_decref(alone);
                if (imports(&input, &(double){0})) return layer;
                json_decref(layer);
            }
    return NULL;
}

#define GROUP(name) &weir_keras_##name,

static void add_classes(fuzz_seeds *seeds) {
    enum { CLASSES_IN_A_SEED = 14 };
    static const weir_keras_group *const groups[] = {WEIR_KERAS_GROUPS(GROUP)};
    json_t *branches = json_array();
    for (int i = 0; i < WEIR_COUNT(groups); i++)
        for (const weir_keras_class *row = groups[i]->classes; row->name; row++) {
            if (fnmatch("*Cell?(s)", row->name, FNM_EXTMATCH) == 0)
                continue;                                        /* See add_recurrent. */
            if (groups[i] == &weir_keras_augmentation) continue; /* See add_augmentation. */
            if (json_array_size(branches) == CLASSES_IN_A_SEED) {
                write_to(fuzz_new_seed(seeds), model_of(branches));
                json_array_clear(branches);
            }
            json_t *layer = example_of(row, (char[]){(char)('A' + json_array_size(branches)), 0});
            if (!layer) fuzz_abort("no seed has %s; give its arguments values", row->name);
            json_array_append_new(branches, layer);
        }
    write_to(fuzz_new_seed(seeds), model_of(branches));
    json_decref(branches);
}

#define INPUT "{'class_name':'InputLayer','config':{'name':'x','batch_input_shape':[null,6,6,1]}}"
#define OBJECT(class_name, config)                                                                 \
    "{'module':'keras','class_name':'" class_name "','config':{" config "}}"
#define LAYER(class_name, name, config, calls)                                                     \
    "{'class_name':'" class_name "','config':{'name':'" name "'" config                            \
    "},'inbound_nodes':[" calls "]}"
#define FUNCTION(name, function, call) LAYER("TFOpLambda", name, ",'function':'" function "'", call)

static void add_keras_2(fuzz_seeds *seeds) {
    // clang-format off
    write_to(fuzz_new_seed(seeds), json_of(
        "{'class_name':'Model','keras_version':'2.9.0','config':{'layers':[" INPUT ","
        FUNCTION("a", "math.multiply", "['_CONSTANT_VALUE',-1,2.0,{'y':['x',0,0],'name':null}]") ","
        FUNCTION("b", "nn.bias_add", "['a',0,0,{'bias':[0.5]}]") ","
        FUNCTION("c", "concat", "[['a',0,0,{'axis':-1}],['b',0,0,{'axis':-1}]]") ","
        FUNCTION("d", "__operators__.getitem", "['c',0,0,{'slice_spec':[{'class_name':'__ellipsis__'},{'start':0,'stop':2,'step':null},1]}]") ","
        FUNCTION("e", "reshape", "['d',0,0,{'shape':{'class_name':'__tuple__','items':[-1,12]}}]") ","
        LAYER("Sequential", "s", ",'layers':["
            LAYER("BatchNormalization", "n", ",'axis':[1],'batch_input_shape':[null,12]", "") ","
            LAYER("LeakyReLU", "l", ",'alpha':0.2,'dtype':'float16'", "") "]",
            "[['e',0,0,{'training':false}]],[['s',1,0,{'training':false}]]") ","
        LAYER("Dense", "y", ",'units':1,'activation':'sigmoid'", "[['s',2,0,{}]]")
        "],'input_layers':[['x',0,0]],'output_layers':[['y',0,0]]}}"));
    // clang-format on
}

/* In the form of Keras 2, so that the upgrade sees the layers within layers too. */
static void add_recurrent(fuzz_seeds *seeds) {
    // clang-format off
    write_to(fuzz_new_seed(seeds), json_of(
        "{'class_name':'Model','keras_version':'2.9.0','config':{'layers':[" INPUT ","
        LAYER("TimeDistributed", "a", ",'layer':" OBJECT("Sequential", "'name':'s','layers':["
            OBJECT("SimpleRNN", "'name':'r','units':2,'recurrent_initializer':" OBJECT("Identity", "'gain':0.5")) ","
            OBJECT("Dense", "'name':'d','units':2") "]"), "[['x',0,0,{}]]") ","
        LAYER("Masking", "b", ",'mask_value':0", "[['a',0,0,{}]]") ","
        LAYER("Bidirectional", "c", ",'merge_mode':null,'layer':" OBJECT("GRU", "'name':'g','units':2,'return_sequences':true,'return_state':true,"
            "'time_major':false,'recurrent_activation':'hard_sigmoid','activation':'softsign','recurrent_dropout':0.5"), "[['b',0,0,{}]]") ","
        LAYER("RNN", "d", ",'go_backwards':true,'cell':" OBJECT("StackedRNNCells", "'cells':["
            OBJECT("LSTMCell", "'units':2,'dropout':0.5,'implementation':1,'recurrent_initializer':" OBJECT("Orthogonal", "'gain':2")) ","
            OBJECT("SimpleRNNCell", "'units':2,'use_bias':false") "]"),
            "[['c',0,1,{}],['c',0,2,{}],['c',0,3,{}],['c',0,2,{}]]")
        "],'input_layers':[['x',0,0]],'output_layers':[['d',0,0]]}}"));
    // clang-format on
}

/* They must come first. */
static void add_augmentation(fuzz_seeds *seeds) {
    // clang-format off
    write_to(fuzz_new_seed(seeds), json_of(
        "{'class_name':'Sequential','config':{'layers':["
        OBJECT("InputLayer", "'name':'x','batch_shape':[null,6,6,1]") ","
        OBJECT("Rescaling", "'name':'s','scale':2,'offset':-1") ","
        OBJECT("RandomFlip", "'name':'a','mode':'vertical'") ","
        OBJECT("RandomRotation", "'name':'b','factor':0.2,'fill_mode':'constant','fill_value':1") ","
        OBJECT("RandomZoom", "'name':'c','height_factor':[-0.5,1],'fill_mode':'wrap'") ","
        OBJECT("RandomTranslation", "'name':'d','height_factor':1,'width_factor':0.1,'interpolation':'nearest'") ","
        OBJECT("RandomContrast", "'name':'e','factor':0.5,'value_range':[-1,1]") ","
        OBJECT("RandomColorJitter", "'name':'g','brightness_factor':0.1,'saturation_factor':[0,1],'hue_factor':1") ","
        OBJECT("RandomErasing", "'name':'h','factor':1,'scale':[0.1,1]") ","
        OBJECT("Flatten", "'name':'f'") "," OBJECT("Dense", "'name':'y','units':2")
        "]}}"));
    // clang-format on
}

static void add_trainings(fuzz_seeds *seeds) {
    // clang-format off
    static const char *const trainings[][2] = {
        {"'target':[],'logits':true,'sample_weight':[],'weight':2,'loss':" OBJECT("SparseCategoricalCrossentropy", "'axis':-1"),
         OBJECT("Adam", "'beta_1':0.9,'amsgrad':true,'clipnorm':1,'learning_rate':" OBJECT("CosineDecay", "'initial_learning_rate':0.1,'decay_steps':9,'warmup_steps':2,'warmup_target':1"))},
        {"'target':[2],'loss':" OBJECT("BinaryFocalCrossentropy", "'label_smoothing':0.1,'gamma':2,'axis':1,'reduction':'sum'"),
         OBJECT("SGD", "'momentum':0.5,'weight_decay':0.1,'learning_rate':" OBJECT("PiecewiseConstantDecay", "'boundaries':[1,2],'values':[3,2,1]"))},
        {"'target':[2],'loss':" OBJECT("Huber", "'delta':2"),
         OBJECT("RMSprop", "'centered':true,'global_clipnorm':1,'learning_rate':0.1")},
    };
    for (int i = 0; i < WEIR_COUNT(trainings); i++)
        write_to(fuzz_new_seed(seeds), json_of(
            "{'class_name':'Sequential','losses':[{%s}],'optimizer':%s,'config':{'layers':["
            OBJECT("InputLayer", "'name':'x','batch_shape':[null,6,6,1]") ","
            OBJECT("Conv2D", "'name':'c','filters':2,'kernel_size':[2,3],'strides':[2,1],'kernel_initializer':" OBJECT("VarianceScaling", "'scale':2,'mode':'fan_out'")
                   ",'kernel_constraint':" OBJECT("MinMaxNorm", "'min_value':0,'max_value':2,'rate':0.5,'axis':[0,1]")) ","
            OBJECT("Normalization", "'name':'n','axis':[3],'mean':[1,2],'variance':{'class_name':'__numpy__','config':{'value':[3,4]}}") ","
            OBJECT("Flatten", "'name':'f','data_format':'channels_first'") ","
            OBJECT("Dense", "'name':'y','units':2,'activation':'softmax','activity_regularizer':" OBJECT("L1L2", "'l1':0.1,'l2':0.2")
                   ",'bias_initializer':" OBJECT("RandomNormal", "'stddev':1") ",'kernel_regularizer':" OBJECT("L2", "'l2':0.1"))
            "]}}", trainings[i][0], trainings[i][1]));
    // clang-format on
}

#define CALL(class_name, name, config, args, kwargs)                                               \
    "{'module':'keras','class_name':'" class_name "','config':{'name':'" name "'" config           \
    "},'inbound_nodes':[{'args':[" args "],'kwargs':{" kwargs "}}]}"
#define TENSOR(name) "{'class_name':'__keras_tensor__','config':{'keras_history':['" name "',0,0]}}"

/* One output has a mask, which comes through each layer that uses one, and the other has none. */
static json_t *masked_model(void) {
    // clang-format off
    return json_of(
        "{'class_name':'Functional','config':{'layers':["
        "{'class_name':'InputLayer','config':{'name':'x','batch_shape':[null,6,6,1]}},"
        CALL("Reshape", "a", ",'target_shape':[12,3]", TENSOR("x"), "") ","
        CALL("Masking", "b", ",'mask_value':1", TENSOR("a"), "") ","
        CALL("BatchNormalization", "c", ",'axis':-1", TENSOR("b"), "") ","
        CALL("Softmax", "d", "", TENSOR("c"), "'mask':" TENSOR("a")) ","
        CALL("Concatenate", "e", ",'axis':1", "[" TENSOR("d") "," TENSOR("a") "]", "") ","
        CALL("GlobalAveragePooling1D", "f", "", TENSOR("e"), "") ","
        CALL("Maximum", "g", "", "[" TENSOR("b") "," TENSOR("c") "]", "") ","
        CALL("Multiply", "y", "", "[" TENSOR("g") "," TENSOR("c") "]", "")
        "],'input_layers':[['x',0,0]],'output_layers':[['y',0,0],['f',0,0]]}}");
    // clang-format on
}

/* Each loss with each of its arguments, on both of those outputs. */
static void add_losses(fuzz_seeds *seeds) {
    json_t *table = weir_import_describe_losses(), *row = NULL;
    size_t i = 0;
    json_array_foreach(json_object_get(table, "classes"), i, row) {
        const char *name = weir_json_text_at(row, "name");
        const bool is_sparse = strstr(name, "Sparse") || strstr(name, "Generalized");
        const weir_keras_class listed = {name, weir_json_text_at(row, "arguments")};
        json_t *model = masked_model(), *losses = json_array();
        for (int masked = 1; masked >= 0; masked--) {
            json_t *entry = json_of("{'prepared':true,'mask':true,'logits':true,'weight':2,'sample_"
                                    "weight':[%s],'target':[%s%s%s]}",
                                    masked ? "12" : "", masked ? "12" : "",
                                    masked && !is_sparse ? "," : "", is_sparse ? "" : "3");
            json_object_set_new(entry, "loss",
                                json_pack("{ss ss so}", "module", "keras", "class_name", name,
                                          "config", config_for(&listed, 1)));
            json_array_append_new(losses, entry);
        }
        json_object_set_new(model, "losses", losses);
        write_to(fuzz_new_seed(seeds), model);
    }
    json_decref(table);
}

static void prepare(fuzz_seeds *seeds) {
    images = fuzz_images();
    add_classes(seeds);
    add_keras_2(seeds);
    add_recurrent(seeds);
    add_augmentation(seeds);
    add_trainings(seeds);
    add_losses(seeds);
}

/* A training may refuse what was imported, or diverge. */
static bool attempt(const fuzz_input *input) {
    weir_error err;
    double work = 0;
    const bool accepted = imports(input, &work);
    weir_train_options options = fuzz_train_options("input.json");
    options.dry_run = !accepted || work > MOST_TRAINED_WORK;
    fuzz_accepts(fuzz_train(images, NULL, &options, &err));
    return accepted;
}

const fuzz_target fuzz_keras = {
    "keras", prepare, attempt,
    "true false null Infinity NaN [] {} [1,2] - a b c d x y A B valid same causal nearest first "
    "last "
    "relu softmax gelu Dense Add Sequential Functional Embedding Sum GetItem Reshape Dot units "
    "axis "
    "strides groups size mean trainable dtype training kwargs mask Orthogonal Constant UnitNorm "
    "LSTM GRUCell TimeDistributed Bidirectional layer cell initial_state softsign "
    "CategoricalCrossentropy CosineSimilarity Dice Hinge Poisson Nadam Adagrad ExponentialDecay "
    "PolynomialDecay CosineDecayRestarts \"axis\":1, \"strides\":2, \"groups\":2, "
    "\"dilation_rate\":3, "
    "\"output_padding\":1, \"noise_shape\":[null,1], \"data_format\":\"channels_first\", "
    "\"shared_object_id\":1, \"trainable\":false,"};
