/* Arithmetic between tensors that repeat along some axes. A line is one run of the last axis, and a
 * plane is the lines along the axis before that. Vectors run along a line, but where lines are
 * short, as a photo's three colours are, each vector holds several whole ones. */
#include "kernels/cpu/vector/kernels.h"

/* A tensor's part of a plane. */
typedef struct operand {
    float *at;
    int64_t column_step, line_step; /* 0 where it repeats. The first is otherwise 1. */
} operand;

/* Going back, y is dy and a is da. */
typedef struct plane {
    int width, lines;
    operand y, a, b;
    bool is_narrow; /* A vector holds at least two whole lines. */
    bool is_first;  /* No earlier plane has had this part of a. */
} plane;

typedef void plane_kernel(const plane *p, weir_binary function);

INLINE vec load_line(operand of, int64_t line, int64_t at, int lanes) {
    const float *start = of.at + line * of.line_step;
    return of.column_step ? vec_load(start + at, lanes) : vec_all(*start);
}

/* For a vector that holds several lines: where each lane's value lies, from the first line's. */
static vec_mask spread_of(operand of, int width) {
    vec_mask spread = {0};
    for (int lane = 0, column = 0, line = 0; lane < LANES; lane++) {
        spread[lane] = (int)(line * of.line_step + column * of.column_step);
        if (++column == width) column = 0, line++;
    }
    return spread;
}

INLINE vec load_lines(operand of, vec_mask spread, int width, int64_t line, int lines) {
    const int count = (of.column_step ? width : 1) * (of.line_step ? lines : 1);
    return vec_permute(vec_load(of.at + line * of.line_step, count), spread);
}

INLINE vec combine(weir_binary function, vec a, vec b) {
    const vec zero = {0}, one = vec_all(1);
    switch (function) {
    case WEIR_BINARY_ADD: return a + b;
    case WEIR_BINARY_MULTIPLY: return a * b;
    case WEIR_BINARY_SUBTRACT: return a - b;
    case WEIR_BINARY_DIVIDE: return a / b;
    case WEIR_BINARY_MAXIMUM: return vec_select(vec_is_nan(b), b, vec_at_least(a, b));
    case WEIR_BINARY_MINIMUM: return vec_select(vec_is_nan(b), b, vec_at_most(a, b));
    case WEIR_BINARY_GREATER: return vec_select(a > b, one, zero);
    case WEIR_BINARY_EQUAL: return vec_select(a == b, one, zero);
    case WEIR_BINARY_MASK: return vec_select(b == 0, zero, a * b);
    default: return vec_select(a < b, zero, vec_select(a == b, vec_all(0.5F), one));
    }
}

INLINE void combine_lines(plane p, weir_binary function) {
    for (int64_t line = 0; line < p.lines; line++)
        EACH_VECTOR(0, p.width,
                    vec_store(p.y.at + line * p.y.line_step + at,
                              combine(function, load_line(p.a, line, at, lanes),
                                      load_line(p.b, line, at, lanes)),
                              lanes));
}

/* Each result is stored only after the next has been loaded. Where y is an operand, that load would
 * otherwise wait for the store, which it overlaps. */
static void combine_narrow(plane p, weir_binary function) {
    const vec_mask a_spread = spread_of(p.a, p.width), b_spread = spread_of(p.b, p.width);
    const int most = LANES / p.width;
    float *y = p.y.at;
    vec result = {0};
    int lanes = 0;
    for (int64_t line = 0; line < p.lines; line += most) {
        const int lines = (int)WEIR_MIN(most, p.lines - line);
        const vec a = load_lines(p.a, a_spread, p.width, line, lines),
                  b = load_lines(p.b, b_spread, p.width, line, lines);
        if (lanes > 0) vec_store(y, result, lanes);
        y += lanes;
        result = combine(function, a, b);
        lanes = lines * p.width;
    }
    vec_store(y, result, lanes);
}

/* The commonest functions get loops of their own. */
static void combine_plane(const plane *p, weir_binary function) {
    if (p->is_narrow)
        combine_narrow(*p, function);
    else if (function == WEIR_BINARY_ADD)
        combine_lines(*p, WEIR_BINARY_ADD);
    else if (function == WEIR_BINARY_MULTIPLY)
        combine_lines(*p, WEIR_BINARY_MULTIPLY);
    else
        combine_lines(*p, function);
}

/* Going back. These add dy * b to da. */

INLINE void sum_strip(const plane *p, weir_span lines, bool is_first, column_strip strip) {
    float *da = p->a.at + lines.first * p->a.line_step;
    vec sums[STRIP_VECTORS] = {0};
    if (!is_first) EACH_OF_STRIP(v) sums[v] = strip_load(strip, da, v);
    for (int64_t line = lines.first; line < lines.end; line++) EACH_OF_STRIP(v) {
            sums[v] += strip_load(strip, p->y.at + line * p->y.line_step, v) *
                       load_line(p->b, line, strip.at + v * LANES, strip.lanes);
        }
    EACH_OF_STRIP(v) strip_store(strip, da, v, sums[v]);
}

/* A few lines at a time, because walking far down a wide plane defeats the cache. */
static void sum_columns(plane p) {
    const int band = p.a.line_step ? 1 : 8;
    for (int64_t line = 0; line < p.lines; line += band) {
        const weir_span lines = {line, WEIR_MIN(line + band, p.lines)};
        const bool is_first = p.is_first && (line == 0 || p.a.line_step);
        EACH_STRIP(0, p.width, sum_strip(&p, lines, is_first, strip));
    }
}

/* Past the end, an infinite b would make a NaN of dy's zeros. */
INLINE vec only_first(vec x, int lanes) {
    return lanes == LANES ? x : vec_select(vec_lane_numbers() < lanes, x, (vec){0});
}

static void sum_lines(plane p) {
    for (int64_t line = 0; line < p.lines; line++) {
        const float *dy = p.y.at + line * p.y.line_step;
        float *da = p.a.at + line * p.a.line_step;
        vec sums = {0};
        EACH_VECTOR(0, p.width,
                    sums +=
                    vec_load(dy + at, lanes) * only_first(load_line(p.b, line, at, lanes), lanes));
        *da = (p.is_first && (line == 0 || p.a.line_step) ? 0 : *da) + vec_sum(sums);
    }
}

/* Lane i becomes the sum of line i. */
INLINE vec sum_each_line(vec terms, int width) {
    const vec_mask starts = vec_lane_numbers() * width;
    vec sums = vec_permute(terms, starts);
    for (int column = 1; column < width; column++) sums += vec_permute(terms, starts + column);
    return sums;
}

static void sum_narrow(plane p) {
    const vec_mask b_spread = spread_of(p.b, p.width);
    const int most = LANES / p.width, own_width = p.a.column_step ? p.width : 1;
    vec sums = {0};
    for (int64_t line = 0; line < p.lines; line += most) {
        const int lines = (int)WEIR_MIN(most, p.lines - line), lanes = lines * p.width;
        vec terms = vec_load(p.y.at + line * p.width, lanes) *
                    only_first(load_lines(p.b, b_spread, p.width, line, lines), lanes);
        if (!p.a.line_step) {
            sums += terms;
            continue;
        }
        float *da = p.a.at + line * own_width;
        if (!p.a.column_step) terms = sum_each_line(terms, p.width);
        if (!p.is_first) terms += vec_load(da, lines * own_width);
        vec_store(da, terms, lines * own_width);
    }
    if (p.a.line_step) return;
    if (p.is_first) memset(p.a.at, 0, own_width * sizeof(float));
    const vec_mask a_spread = spread_of(p.a, p.width);
    for (int lane = 0; lane < most * p.width; lane++) p.a.at[a_spread[lane]] += sums[lane];
}

static void sum_plane(const plane *p, weir_binary function) {
    (void)function;
    (p->is_narrow ? sum_narrow : p->a.column_step ? sum_columns : sum_lines)(*p);
}

/* Parts divide one axis between them. */

static unsigned all_axes(const weir_broadcast_args *args) { return (1U << args->rank) - 1; }
static int unit_of(int axis) { return axis == 0 ? WEIR_LINE_FLOATS : 1; }

static int units_along(const weir_broadcast_args *args, int axis) {
    return (int)weir_divide_up(args->sizes[axis], unit_of(axis));
}

enum { EVEN_SHARE_UNITS = 4 }; /* With this many each, parts are about equal. */

/* The outermost of `axes` that divides evenly, or else the longest. */
static int axis_to_divide(const weir_broadcast_args *args, unsigned axes, int parts) {
    int chosen = 0;
    for (int axis = args->rank - 1, most = 0; axis >= 0 && most < EVEN_SHARE_UNITS * parts; axis--)
        if (axes >> axis & 1 && units_along(args, axis) > most)
            most = units_along(args, chosen = axis);
    return chosen;
}

static int64_t step_along(const weir_broadcast_args *args, unsigned axes, int axis) {
    return axes >> axis & 1 ? weir_broadcast_count(args, axes & ((1U << axis) - 1)) : 0;
}

/* Runs `kernel` on each plane of this part's share of the `divided` axis. */
static void each_plane(const weir_cpu_task *task, weir_task_part part, int divided,
                       const weir_broadcast_args *args, plane_kernel *kernel) {
    const weir_span share =
        weir_share(args->sizes[divided], unit_of(divided), part.index, task->parts);
    if (share.first >= share.end) return;
    int sizes[WEIR_MOST_AXES], digits[WEIR_MOST_AXES] = {0};
    for (int axis = 0; axis < WEIR_MOST_AXES; axis++)
        sizes[axis] = axis < args->rank ? args->sizes[axis] : 1;
    sizes[divided] = (int)(share.end - share.first);

    plane p = {sizes[0],           sizes[1],           {args->y},
               {(float *)args->a}, {(float *)args->b}, .is_narrow = args->sizes[0] <= LANES / 2};
    operand *const operands[] = {&p.y, &p.a, &p.b};
    const unsigned axes[] = {all_axes(args), args->a_axes, args->b_axes};
    int64_t steps[3][WEIR_MOST_AXES];
    for (int i = 0; i < 3; i++) {
        for (int axis = 0; axis < WEIR_MOST_AXES; axis++)
            steps[i][axis] = step_along(args, axes[i], axis);
        *operands[i] =
            (operand){operands[i]->at + share.first * steps[i][divided], steps[i][0], steps[i][1]};
    }
    for (unsigned advanced = 0;;) { /* The axes whose digits are not 0. */
        p.is_first = !(advanced & ~args->a_axes);
        kernel(&p, args->function);
        int axis = 2;
        for (; axis < args->rank && ++digits[axis] == sizes[axis]; axis++) {
            for (int i = 0; i < 3; i++) operands[i]->at -= (sizes[axis] - 1) * steps[i][axis];
            digits[axis] = 0;
            advanced &= ~(1U << axis);
        }
        if (axis >= args->rank) return;
        for (int i = 0; i < 3; i++) operands[i]->at += steps[i][axis];
        advanced |= 1U << axis;
    }
}

static bool run_broadcast(const weir_cpu_task *task, weir_task_part part) {
    const weir_broadcast_args *args = &task->op.broadcast;
    each_plane(task, part, axis_to_divide(args, all_axes(args), task->parts), args, combine_plane);
    return true;
}

/* The arguments as `each_plane` takes them going back. */
static weir_broadcast_args turned_back(weir_broadcast_args args, const float *da) {
    static const float one = 1;
    args.y = (float *)args.dy;
    args.a = da;
    if (args.function == WEIR_BINARY_ADD) args.b = &one, args.b_axes = 0;
    return args;
}

/* Each part owns some of the gradient, and goes through all its repeats. */
static bool run_broadcast_backward(const weir_cpu_task *task, weir_task_part part) {
    const weir_broadcast_args args = turned_back(task->op.broadcast, task->op.broadcast.da);
    each_plane(task, part, axis_to_divide(&args, args.a_axes, task->parts), &args, sum_plane);
    return true;
}

/* Each part sums some of the repeats, in its room. */
static bool run_broadcast_in_rooms(const weir_cpu_task *task, weir_task_part part) {
    const weir_broadcast_args args = turned_back(task->op.broadcast, part.room);
    memset(part.room, 0, weir_broadcast_count(&args, args.a_axes) * sizeof(float));
    each_plane(task, part, axis_to_divide(&args, all_axes(&args), task->parts), &args, sum_plane);
    return true;
}

/* Whether the gradient is too small to be divided between the parts, as a bias's is. */
static bool sums_in_rooms(const weir_broadcast_args *args, int parts) {
    enum { MOST_ROOM_FLOATS = 4096 };
    if (parts == 1 || weir_broadcast_count(args, args->a_axes) > MOST_ROOM_FLOATS) return false;
    const int axis = axis_to_divide(args, args->a_axes, parts);
    return !args->a_axes || units_along(args, axis) < (axis == 0 ? EVEN_SHARE_UNITS : 1) * parts;
}

void PLAN(broadcast)(weir_cpu_planner *p, const weir_op *op) {
    const weir_broadcast_args *args = &op->broadcast;
    const int count = weir_broadcast_count(args, ~0U),
              own = weir_broadcast_count(args, args->a_axes);
    if (!op->backward || !sums_in_rooms(args, parts_for(p, count, PART_ELEMENTS))) {
        add_op(p, op->backward ? run_broadcast_backward : run_broadcast, op, count);
        return;
    }
    reserve_room(p, own);
    const int parts = add_op(p, run_broadcast_in_rooms, op, count);
    weir_plan_sum(p, (weir_sum_task){args->da, 0, own, parts});
}
