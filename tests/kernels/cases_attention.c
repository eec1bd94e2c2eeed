/* Attention alone, in both directions. */
#include "tests/kernels/groups.h"

enum {
    CAUSAL = 1,
    WINDOW = 2,
    QUERY_MASK = 4,
    KEY_MASK = 8,
    PAIR_MASK = 16,
    DROPS = 32,
    AVERAGES = 64,
    VARIANTS = 128,
};

/* Rows take turns: padded at the end, at the start, with gaps, and wholly masked. */
static const float *step_mask(rig *r, const char *name, int rows, int steps, int first_turn) {
    float *mask = rig_classes(r, (int64_t)rows * steps, 2);
    r->buffers[r->buffer_count - 1].name = name;
    for (int model = 0; model < r->models; model++)
        for (int i = 0; i < rows * steps; i++) {
            const int turn = (first_turn + model + i / steps) % 4, step = i % steps;
            if (turn != 2)
                rig_set(r, model, mask + i,
                        (float)(turn == 0 ? step <= steps / 3 : turn == 1 && step >= steps / 2));
        }
    return mask;
}

/* `sizes` has the rows, heads, queries, keys, key width and value width. */
static weir_attention_args attention_on(rig *r, const int *sizes, int variant, double spread) {
    weir_attention_args a = {sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5]};
    const int64_t heads = (int64_t)a.rows * a.heads, queries = heads * a.queries,
                  keys = heads * a.keys;
    a.behind = variant & WINDOW ? a.keys / 5 : a.queries;
    a.ahead = variant & CAUSAL ? 0 : variant & WINDOW ? a.behind : a.keys;
    a.scale = 1 / sqrtf((float)a.key_width);
    a.averages = (variant & AVERAGES) != 0;
    a.layer = variant % 5, a.first_row = variant % 3;
    a.q = rig_input(r, "q", queries * a.key_width, -spread, spread);
    a.k = rig_input(r, "k", keys * a.key_width, -spread, spread);
    a.v = rig_input(r, "v", keys * a.value_width, -1, 1);
    if (variant & QUERY_MASK) a.query_mask = step_mask(r, "query mask", a.rows, a.queries, variant);
    if (variant & KEY_MASK) a.key_mask = step_mask(r, "key mask", a.rows, a.keys, variant / 2);
    if (variant & PAIR_MASK) {
        a.pair_head_step = variant % 3 ? a.queries * a.keys : 0;
        a.pair_row_step = variant % 5 ? a.heads * a.queries * a.keys : 0;
        a.pair_mask = rig_classes(r, queries * a.keys, 2);
    }
    if (variant & DROPS) a.rate = rig_input(r, "rate", 1, 0.05, 0.5);
    a.y = rig_output(r, "y", queries * a.value_width);
    a.log_sums = rig_output(r, "log sums", queries), a.dots = rig_output(r, "dots", queries);
    rig_leave_unchecked(r, a.log_sums), rig_leave_unchecked(r, a.dots);
    a.dy = rig_input(r, "dy", queries * a.value_width, -1, 1);
    a.dq = rig_output(r, "dq", queries * a.key_width);
    a.dk = rig_output(r, "dk", keys * a.key_width);
    a.dv = rig_output(r, "dv", keys * a.value_width);
    return a;
}

static void check_both_ways(rig *r, weir_attention_args a, int terms) {
    rig_add(r, (weir_op){WEIR_OP_BEGIN, .begin = {a.rows, true}});
    rig_add(r, (weir_op){WEIR_OP_ATTENTION, .attention = a});
    if (a.log_sums) rig_add(r, (weir_op){WEIR_OP_ATTENTION, .backward = true, .attention = a});
    rig_check(r, 1, rig_for_sums_of(terms + a.queries + a.key_width + a.value_width));
}

RIG_TEST(attention_on_awkward_shapes) {
    static const int sizes[][6] = {
        {1, 1, 1, 1, 1, 1},     {2, 3, 5, 7, 3, 2},       {3, 4, 16, 16, 4, 4},
        {2, 2, 17, 3, 8, 5},    {2, 1, 1, 70, 20, 33},    {1, 2, 65, 64, 16, 16},
        {1, 2, 50, 131, 6, 12}, {1, 1, 197, 197, 64, 64}, {1, 1, 35, 21, 130, 17},
        {2, 1, 9, 66, 7, 150},  {9, 4, 81, 80, 8, 8}};
    for (int s = 0; s < 2 * WEIR_COUNT(sizes); s++) {
        const int *size = sizes[s / 2], variant = s % 2 ? s * 37 % VARIANTS : 0;
        rig_start(r, size[2] < 20 ? 3 : 1, "attention of %d by %d, variant %d", size[2], size[3],
                  variant);
        check_both_ways(r, attention_on(r, size, variant, 2), 16);
    }
}

RIG_TEST(attention_under_every_mask) {
    for (int variant = 0; variant < VARIANTS; variant++) {
        const int small[] = {4, 2, 19, 13, 3, 5}, large[] = {4, 1, 140, 150, 2, 3};
        rig_start(r, 1, "attention, variant %d", variant);
        check_both_ways(r, attention_on(r, variant % 9 == 2 ? large : small, variant, 2), 16);
    }
}

RIG_TEST(attention_leaves_out_what_is_not_wanted) {
    for (int wanted = 0; wanted < 7; wanted++) {
        rig_start(r, 1, "attention's gradients %d", wanted);
        weir_attention_args a = attention_on(r, (int[]){4, 2, 9, 11, 4, 6}, KEY_MASK | AVERAGES, 2);
        if (!(wanted & 1)) a.dq = NULL;
        if (!(wanted & 2)) a.dk = NULL;
        if (!(wanted & 4)) a.dv = NULL;
        if (!wanted) a.log_sums = NULL;
        check_both_ways(r, a, 16);
    }
}

/* Scores reach hundreds, so their exponentials would overflow. A float holds those to 1e-5, and the
 * gradients multiply that by keys of up to 15. */
RIG_TEST(attention_survives_large_scores) {
    rig_start(r, 1, "attention with large scores");
    check_both_ways(r, attention_on(r, (int[]){1, 2, 20, 150, 4, 4}, 0, 15), 4000);
}

RIG_TEST(attention_passes_nan_on_within_its_head) {
    rig_start(r, 3, "NaN in attention");
    const weir_attention_args a = attention_on(r, (int[]){2, 2, 19, 70, 3, 5}, 0, 2);
    rig_set(r, 0, a.q + 7, NAN), rig_set(r, 1, a.k + 7, NAN), rig_set(r, 2, a.v + 7, NAN);
    check_both_ways(r, a, 16);
}

RIG_TEST(places_count_from_the_first_real_step) {
    for (int steps = 1; steps < 100; steps *= 9) {
        rig_start(r, 3, "places of %d steps", steps);
        weir_tokens_args a = {5, steps, steps, .gives_places = true};
        a.x = step_mask(r, "mask", a.rows, steps, 0);
        a.tokens = (int32_t *)rig_bytes(r, "places", (int64_t)sizeof(int32_t) * a.rows * steps);
        rig_add(r, (weir_op){WEIR_OP_TOKENS, .tokens = a});
        rig_check(r, 1, (rig_tolerance){0, 0});
    }
}

const struct CMUnitTest attention_cases[] = {
    cmocka_unit_test(attention_on_awkward_shapes),
    cmocka_unit_test(attention_under_every_mask),
    cmocka_unit_test(attention_leaves_out_what_is_not_wanted),
    cmocka_unit_test(attention_survives_large_scores),
    cmocka_unit_test(attention_passes_nan_on_within_its_head),
    cmocka_unit_test(places_count_from_the_first_real_step),
    {0},
};
