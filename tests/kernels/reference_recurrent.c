/* The recurrent operation, one row and one gate at a time. Going back it takes the steps again, so
 * it keeps nothing. */
#include <stdlib.h>
#include <string.h>

#include "tests/kernels/reference.h"

enum { MOST_GATES = 4 };

/* One unit in one step. */
typedef struct unit {
    double sums[MOST_GATES], gates[MOST_GATES]; /* Before their activations, and after. */
    double recurrent;                           /* What a GRU's reset gate scales. */
    double h, c;                                /* After the step. */
} unit;

typedef struct sequence {
    const reference_model *m;
    const weir_recurrent_args *a;
    int64_t row, units, width;
    int gates;
    unit *steps; /* (1 + steps, units): the first has only the first states. */
} sequence;

static double *at(const sequence *s, const float *pointer) {
    return reference_values(s->m, pointer);
}

static unit *before(const sequence *s, int step) { return s->steps + step * s->units; }

static int64_t place_of(const sequence *s, int step, bool backwards) {
    return s->row * s->a->steps + (backwards ? s->a->steps - 1 - step : step);
}

static bool is_real(const sequence *s, int step) {
    return !s->a->mask || at(s, s->a->mask)[place_of(s, step, s->a->reads_backwards)] != 0;
}

/* The step whose h is this step's output, or -1 for zeros. */
static int shown_step(const sequence *s, int step) {
    while (step >= 0 && !is_real(s, step)) step = s->a->zeroes_masked ? -1 : step - 1;
    return step;
}

static double *output_of(const sequence *s, const float *y, int step) {
    if (!y || (!s->a->gives_sequence && step < s->a->steps - 1)) return NULL;
    return at(s, y) +
           (s->a->gives_sequence ? place_of(s, step, s->a->writes_backwards) : s->row) * s->units;
}

static double factor(const sequence *s, const float *factors, int64_t count, int gate, int k) {
    const int draw = s->a->draws > 1 ? gate : 0;
    return factors ? at(s, factors)[(s->row * s->a->draws + draw) * count + k] : 1;
}

static weir_activation activation_of(const sequence *s, int gate) {
    return s->gates == 1 || gate == 2 ? s->a->activation : s->a->gate_activation;
}

static double slope_at(weir_activation kind, double x) {
    return reference_slope(kind, weir_slope_needs_x(kind) ? x : reference_activate(kind, x));
}

static bool is_reset_after(const sequence *s, int gate) {
    return s->a->cell == WEIR_CELL_GRU && gate == 2;
}

static bool is_reset_before(const sequence *s, int gate) {
    return s->a->cell == WEIR_CELL_GRU_RESET_BEFORE && gate == 2;
}

static void find_gate(const sequence *s, int step, int gate, int u) {
    const weir_recurrent_args *a = s->a;
    const unit *old = before(s, step);
    unit *new = before(s, step + 1);
    const double *x = at(s, a->x) + place_of(s, step, a->reads_backwards) * a->inputs;
    const int64_t column = gate * s->units + u;
    double of_x = a->bias ? at(s, a->bias)[column] : 0;
    double of_h = a->bias && a->cell == WEIR_CELL_GRU ? at(s, a->bias)[s->width + column] : 0;
    for (int k = 0; k < a->inputs; k++)
        of_x += x[k] * factor(s, a->input_factors, a->inputs, gate, k) *
                at(s, a->kernel)[k * s->width + column];
    for (int k = 0; k < a->units; k++)
        of_h += old[k].h * factor(s, a->state_factors, a->units, gate, k) *
                (is_reset_before(s, gate) ? new[k].gates[1] : 1) *
                at(s, a->recurrent_kernel)[k * s->width + column];
    new[u].recurrent = of_h;
    new[u].sums[gate] = of_x + (is_reset_after(s, gate) ? new[u].gates[1] : 1) * of_h;
    new[u].gates[gate] = reference_activate(activation_of(s, gate), new[u].sums[gate]);
}

static void take_step(const sequence *s, int step) {
    const unit *old = before(s, step);
    unit *new = memcpy(before(s, step + 1), old, s->units * sizeof *old);
    if (!is_real(s, step)) return;
    for (int gate = 0; gate < s->gates; gate++)
        for (int u = 0; u < s->units; u++) find_gate(s, step, gate, u);
    for (int u = 0; u < s->units; u++) {
        const double *g = new[u].gates;
        new[u].c = g[1] * old[u].c + g[0] * g[2];
        new[u].h = s->gates == 1   ? g[0]
                   : s->gates == 3 ? g[0] * old[u].h + (1 - g[0]) * g[2]
                                   : g[3] * reference_activate(s->a->activation, new[u].c);
    }
}

static double *states_of(const sequence *s, const float *all) {
    return at(s, all) + s->row * s->units * (s->gates == 4 ? 2 : 1);
}

static void read_states(const sequence *s, const float *all, unit *to) {
    for (int u = 0; all && u < s->units; u++) {
        to[u].h = states_of(s, all)[u];
        if (s->gates == 4) to[u].c = states_of(s, all)[s->units + u];
    }
}

static void write_states(const sequence *s, float *all, const unit *from) {
    for (int u = 0; all && u < s->units; u++) {
        states_of(s, all)[u] = from[u].h;
        if (s->gates == 4) states_of(s, all)[s->units + u] = from[u].c;
    }
}

/* With zeros for its steps. The caller frees them. */
static sequence sequence_of(const reference_model *m, const weir_recurrent_args *a, int row) {
    const int gates = a->cell == WEIR_CELL_LSTM ? 4 : a->cell == WEIR_CELL_SIMPLE ? 1 : 3;
    unit *steps = calloc((size_t)(a->steps + 1) * a->units, sizeof *steps);
    if (!steps) abort();
    return (sequence){m, a, row, a->units, (int64_t)gates * a->units, gates, steps};
}

static sequence take_steps(const reference_model *m, const weir_recurrent_args *a, int row) {
    const sequence s = sequence_of(m, a, row);
    read_states(&s, a->first_states, s.steps);
    for (int step = 0; step < a->steps; step++) take_step(&s, step);
    return s;
}

void reference_recurrent(const reference_model *m, const weir_recurrent_args *a) {
    for (int row = 0; row < a->rows; row++) {
        const sequence s = take_steps(m, a, row);
        for (int step = 0; step < a->steps; step++) {
            double *y = output_of(&s, a->y, step);
            const int shown = shown_step(&s, step);
            for (int u = 0; y && u < a->units; u++)
                y[u] = shown < 0 ? 0 : before(&s, shown + 1)[u].h;
        }
        write_states(&s, a->last_states, before(&s, a->steps));
        free(s.steps);
    }
}

/* `d` is a second sequence, which holds the gradient of each value of the first. */

static void add_to(const sequence *s, float *gradient, int64_t index, double value) {
    if (gradient) at(s, gradient)[index] += value;
}

static void take_gate_back(const sequence *s, const sequence *d, int step, int gate, int u) {
    const weir_recurrent_args *a = s->a;
    const unit *old = before(s, step), *new = before(s, step + 1);
    unit *dold = before(d, step), *dnew = before(d, step + 1);
    const int64_t column = gate * s->units + u,
                  x = place_of(s, step, a->reads_backwards) * a->inputs;
    const double dsum = dnew[u].gates[gate] * slope_at(activation_of(s, gate), new[u].sums[gate]);
    const double dof_h = dsum * (is_reset_after(s, gate) ? new[u].gates[1] : 1);
    if (is_reset_after(s, gate)) dnew[u].gates[1] += dsum * new[u].recurrent;
    add_to(s, a->dbias, column, dsum);
    if (a->cell == WEIR_CELL_GRU) add_to(s, a->dbias, s->width + column, dof_h);
    for (int k = 0; k < a->inputs; k++) {
        const double scaled = dsum * factor(s, a->input_factors, a->inputs, gate, k);
        add_to(s, a->dkernel, k * s->width + column, scaled * at(s, a->x)[x + k]);
        add_to(s, a->dx, x + k, scaled * at(s, a->kernel)[k * s->width + column]);
    }
    for (int k = 0; k < a->units; k++) {
        const double scaled = dof_h * factor(s, a->state_factors, a->units, gate, k);
        const double reset = is_reset_before(s, gate) ? new[k].gates[1] : 1;
        const double weight = at(s, a->recurrent_kernel)[k * s->width + column];
        add_to(s, a->drecurrent_kernel, k * s->width + column, scaled * old[k].h * reset);
        dold[k].h += scaled * weight * reset;
        if (is_reset_before(s, gate)) dnew[k].gates[1] += scaled * weight * old[k].h;
    }
}

static void take_step_back(const sequence *s, const sequence *d, int step) {
    const unit *old = before(s, step), *new = before(s, step + 1);
    unit *dold = before(d, step), *dnew = before(d, step + 1);
    for (int u = 0; u < s->units; u++) {
        const double *g = new[u].gates, dh = dnew[u].h;
        double *dg = dnew[u].gates;
        if (!is_real(s, step)) {
            dold[u].h += dh, dold[u].c += dnew[u].c;
        } else if (s->gates == 1) {
            dg[0] = dh;
        } else if (s->gates == 3) {
            dg[0] = dh * (old[u].h - g[2]), dg[2] = dh * (1 - g[0]);
            dold[u].h += dh * g[0];
        } else {
            const double dc = dnew[u].c + dh * g[3] * slope_at(s->a->activation, new[u].c);
            dg[0] = dc * g[2], dg[1] = dc * old[u].c, dg[2] = dc * g[0];
            dg[3] = dh * reference_activate(s->a->activation, new[u].c);
            dold[u].c += dc * g[1];
        }
    }
    for (int gate = s->gates - 1; gate >= 0 && is_real(s, step); gate--)
        for (int u = 0; u < s->units; u++) take_gate_back(s, d, step, gate, u);
}

static void clear(const reference_model *m, float *gradient, int64_t count) {
    if (gradient) memset(reference_values(m, gradient), 0, count * sizeof(double));
}

void reference_recurrent_backward(const reference_model *m, const weir_recurrent_args *a) {
    clear(m, a->dx, (int64_t)a->rows * a->steps * a->inputs);
    for (int row = 0; row < a->rows; row++) {
        const sequence s = take_steps(m, a, row), d = sequence_of(m, a, row);
        if (row == 0 && !a->accumulates) {
            clear(m, a->dkernel, a->inputs * s.width);
            clear(m, a->drecurrent_kernel, a->units * s.width);
            clear(m, a->dbias, (a->cell == WEIR_CELL_GRU ? 2 : 1) * s.width);
        }
        read_states(&d, a->dlast_states, before(&d, a->steps));
        for (int step = 0; step < a->steps; step++) {
            const double *dy = output_of(&s, a->dy, step);
            const int shown = shown_step(&s, step);
            for (int u = 0; dy && shown >= 0 && u < a->units; u++)
                before(&d, shown + 1)[u].h += dy[u];
        }
        for (int step = a->steps - 1; step >= 0; step--) take_step_back(&s, &d, step);
        write_states(&d, a->dfirst_states, d.steps);
        free(d.steps);
        free(s.steps);
    }
}
