/* The recurrent operation, a segment of steps at a time. cuBLAS takes the products with x, and
 * those for the weights' gradients, over a whole segment. The steps themselves are bound by the
 * time of a launch, so one launch takes them all, with a block for each row that reads U through
 * its cache. Where U is too large for that, each step has a product of cuBLAS's and a launch for
 * its gates.
 *
 * Matrices hold all the rows of one step, and then those of the next. A gate is kept as whichever
 * of its input and its output gives its slope. */
#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/recurrence.h"

/* Memory of which each model has its own, in its block or in the workspace. */
struct place {
    float *first;
    int64_t model_floats;

    __device__ float *own() const { return first ? first + blockIdx.z * model_floats : nullptr; }
    place operator+(int64_t floats) const { return {first + floats, model_floats}; }
};

struct walk {
    weir_recurrent_args a;
    weir_terms terms;
    place sums, operand, dstates, transposed, first_real_steps;
    int first_step, end_step; /* Of the segment in hand, at which `sums` and `operand` begin. */

    /* The tape. If it does not advance, each step overwrites the one before. */
    place gates, states;
    int first_taped_step;
    bool advances;
};

WEIR_EVERYWHERE int64_t taped_row(const walk &w, int step, int row) {
    return (w.advances ? int64_t(step - w.first_taped_step) * w.a.rows : 0) + row;
}

WEIR_EVERYWHERE int64_t segment_row(const walk &w, int step, int row) {
    return int64_t(step - w.first_step) * w.a.rows + row;
}

/* One row in one step. */
struct cell : model {
    const weir_recurrent_args &a;
    int row, units;
    bool is_masked;
    float *sums, *gates, *before, *after, *dstates;

    __device__ cell(const weir_cuda_models &models, const walk &w, int step, int own_row)
        : model(models), a(w.a), row(own_row), units(a.units),
          is_masked(a.mask && own(a.mask)[weir_recurrent_read_at(&a, row, step)] == 0),
          sums(w.sums.own() + segment_row(w, step, row) * weir_recurrent_sums(&a)),
          gates(w.gates.own() + taped_row(w, step, row) * weir_recurrent_sums(&a)),
          before(w.states.own() + taped_row(w, step, row) * weir_recurrent_states(&a)),
          after(w.states.own() + taped_row(w, step + 1, row) * weir_recurrent_states(&a)),
          dstates(w.dstates.own() + int64_t(row) * weir_recurrent_states(&a)) {}

    __device__ const float *factors(const weir_term &term) const {
        const float *all = own(term.source == WEIR_TERM_INPUT ? a.input_factors : a.state_factors);
        return all ? all + (int64_t(row) * a.draws + term.draw) * term.depth : nullptr;
    }

    __device__ const float *state_for(const weir_term &term) const {
        return term.source == WEIR_TERM_STATE ? before : gates + 3 * units;
    }

    /* Whether the step's output is h, and not zeros. */
    __device__ bool shows_state(const walk &w, int step) const {
        return a.zeroes_masked ? !is_masked : step >= ((const int *)w.first_real_steps.own())[row];
    }
};

/* The gates. */

__device__ inline float keep_gate(const cell &c, int run, weir_activation kind, float sum, int u) {
    const float value = activate(kind, sum);
    c.gates[run * c.units + u] = weir_slope_needs_x(kind) ? sum : value;
    return value;
}

__device__ inline float open_gate(const cell &c, int run, int u) {
    return keep_gate(c, run, c.a.gate_activation, c.sums[run * c.units + u], u);
}

struct gate {
    float value, slope;
};

__device__ inline gate kept_gate(const cell &c, int run, weir_activation kind, int u) {
    const float known = c.gates[run * c.units + u];
    return {weir_slope_needs_x(kind) ? activate(kind, known) : known, slope(kind, known)};
}

__device__ inline void update(const cell &c, int u) {
    const weir_activation f = c.a.activation;
    const int units = c.units;
    if (c.a.cell == WEIR_CELL_SIMPLE) {
        c.after[u] = keep_gate(c, 0, f, c.sums[u], u);
    } else if (c.a.cell == WEIR_CELL_LSTM) {
        const float taken = open_gate(c, 0, u) * keep_gate(c, 2, f, c.sums[2 * units + u], u);
        const float carry = c.after[units + u] = open_gate(c, 1, u) * c.before[units + u] + taken;
        c.after[u] = open_gate(c, 3, u) * activate(f, carry);
    } else {
        float sum = c.sums[2 * units + u];
        if (c.a.cell == WEIR_CELL_GRU)
            sum += open_gate(c, 1, u) * (c.gates[3 * units + u] = c.sums[3 * units + u]);
        const float kept = open_gate(c, 0, u);
        c.after[u] = kept * c.before[u] + (1 - kept) * keep_gate(c, 2, f, sum, u);
    }
}

__device__ inline void update_backward(const cell &c, int u) {
    const weir_activation f = c.a.activation, g = c.a.gate_activation;
    const int units = c.units;
    const float dh = c.dstates[u];
    float *dsums = c.sums + u;
    c.dstates[u] = 0;
    if (c.a.cell == WEIR_CELL_SIMPLE) {
        *dsums = dh * kept_gate(c, 0, f, u).slope;
        return;
    }
    const gate first = kept_gate(c, 0, g, u), second = kept_gate(c, 1, g, u),
               candidate = kept_gate(c, 2, f, u);
    if (c.a.cell == WEIR_CELL_LSTM) {
        const gate output = kept_gate(c, 3, g, u);
        const float carry = c.after[units + u], shown = activate(f, carry);
        const float dcarry = c.dstates[units + u] +
                             dh * output.value * slope(f, weir_slope_needs_x(f) ? carry : shown);
        dsums[0] = dcarry * candidate.value * first.slope;
        dsums[units] = dcarry * c.before[units + u] * second.slope;
        dsums[2 * units] = dcarry * first.value * candidate.slope;
        dsums[3 * units] = dh * shown * output.slope;
        c.dstates[units + u] = dcarry * second.value;
        return;
    }
    const float dcandidate = dsums[2 * units] = dh * (1 - first.value) * candidate.slope;
    dsums[0] = dh * (c.before[u] - candidate.value) * first.slope;
    c.dstates[u] = dh * first.value;
    if (c.a.cell != WEIR_CELL_GRU) return;
    dsums[units] = dcandidate * c.gates[3 * units + u] * second.slope;
    dsums[3 * units] = dcandidate * second.value;
}

/* The fourth sum holds the gradient of the h that has been reset. */
__device__ inline void reset_backward(const cell &c, int u) {
    const gate reset = kept_gate(c, 1, c.a.gate_activation, u);
    const float dreset_state = c.sums[3 * c.units + u];
    c.sums[c.units + u] = dreset_state * c.before[u] * reset.slope;
    c.dstates[u] += dreset_state * reset.value;
}

/* The steps. A block has one row, so all its threads take the same branches, and each function
 * here ends at a barrier. */

template <class Visit> __device__ void each_unit(int count, Visit visit) {
    const int threads = int(blockDim.x * blockDim.y);
    for (int u = int(threadIdx.y * blockDim.x + threadIdx.x); u < count; u += threads) visit(u);
    __syncthreads();
}

/* Calls visit(column, sum) for each column of (vector * factors) * matrix. */
template <class Visit>
__device__ void multiply_row(const float *vector, const float *factors, const float *matrix,
                             int64_t row_step, int depth, int columns, Visit visit) {
    for (int first = 0; first < columns; first += int(blockDim.x)) {
        const int column = first + int(threadIdx.x), end = column < columns ? depth : 0;
        float sum = 0;
        for (int k = int(threadIdx.y); k < end; k += int(blockDim.y))
            sum += (factors ? vector[k] * factors[k] : vector[k]) * matrix[k * row_step + column];
        sum = sum_across_lanes(sum);
        if (end > 0 && threadIdx.y == 0) visit(column, sum);
    }
    __syncthreads();
}

__device__ inline void add_terms(const walk &w, const cell &c, weir_term_source source) {
    for (int i = 0; i < w.terms.count; i++) {
        const weir_term term = w.terms.at[i];
        if (term.source != source) continue;
        float *sums = c.sums + term.sum_column;
        multiply_row(c.state_for(term), c.factors(term), c.own(c.a.recurrent_kernel) + term.column,
                     int64_t(weir_cell_gates(c.a.cell)) * c.units, term.depth, term.columns,
                     [&](int j, float sum) { sums[j] = term.adds ? sums[j] + sum : sum; });
    }
}

__device__ inline void take_terms_back(const walk &w, const cell &c, weir_term_source source) {
    for (int i = 0; i < w.terms.count; i++) {
        const weir_term term = w.terms.at[i];
        if (term.source != source) continue;
        const float *factors = c.factors(term);
        multiply_row(c.sums + term.sum_column, nullptr,
                     w.transposed.own() + int64_t(term.column) * c.units, c.units, term.columns,
                     c.units, [&](int u, float sum) {
                         if (factors) sum *= factors[u];
                         if (source == WEIR_TERM_STATE)
                             c.dstates[u] += sum;
                         else
                             c.sums[3 * c.units + u] = sum;
                     });
    }
}

/* A GRU's second bias goes where its products with U went. */
__device__ inline void add_bias(const cell &c, int u) {
    const float *bias = c.own(c.a.bias);
    const int gates = weir_cell_gates(c.a.cell), units = c.units;
    for (int g = 0; bias && g < gates; g++) {
        c.sums[g * units + u] += bias[g * units + u];
        if (c.a.cell == WEIR_CELL_GRU)
            c.sums[(g == 2 ? 3 : g) * units + u] += bias[(gates + g) * units + u];
    }
}

KERNEL recurrent_kernel(const weir_cuda_models models, const walk w, int first_step, int end_step,
                        bool multiplies) {
    const weir_recurrent_args &a = w.a;
    const bool resets_before = a.cell == WEIR_CELL_GRU_RESET_BEFORE;
    for (int step = first_step; step < end_step; step++) {
        const cell c(models, w, step, int(blockIdx.x));
        if (!c.is_masked && multiplies) add_terms(w, c, WEIR_TERM_STATE);
        if (!c.is_masked && resets_before) {
            each_unit(a.units, [&](int u) {
                add_bias(c, u);
                c.gates[3 * a.units + u] = open_gate(c, 1, u) * c.before[u];
            });
            add_terms(w, c, WEIR_TERM_RESET_STATE);
        }
        float *y = a.y && weir_recurrent_writes(&a, step)
                       ? c.own(a.y) + weir_recurrent_write_at(&a, c.row, step) * a.units
                       : nullptr;
        each_unit(a.units, [&](int u) {
            if (c.is_masked) {
                for (int i = u; i < weir_recurrent_states(&a); i += a.units)
                    c.after[i] = c.before[i];
            } else {
                if (!resets_before) add_bias(c, u);
                update(c, u);
            }
            if (y) y[u] = c.shows_state(w, step) ? c.after[u] : 0;
        });
    }
}

KERNEL recurrent_backward_kernel(const weir_cuda_models models, const walk w, int first_step,
                                 int end_step, bool multiplies) {
    const weir_recurrent_args &a = w.a;
    for (int step = end_step - 1; step >= first_step; step--) {
        const cell c(models, w, step, int(blockIdx.x));
        const float *dy = a.dy && weir_recurrent_writes(&a, step) && c.shows_state(w, step)
                              ? c.own(a.dy) + weir_recurrent_write_at(&a, c.row, step) * a.units
                              : nullptr;
        each_unit(a.units, [&](int u) {
            if (dy) c.dstates[u] += dy[u];
            if (c.is_masked)
                for (int i = u; i < weir_recurrent_sums(&a); i += a.units) c.sums[i] = 0;
            else
                update_backward(c, u);
        });
        if (c.is_masked || !multiplies) continue;
        if (a.cell == WEIR_CELL_GRU_RESET_BEFORE) {
            take_terms_back(w, c, WEIR_TERM_RESET_STATE);
            each_unit(a.units, [&](int u) { reset_backward(c, u); });
        }
        take_terms_back(w, c, WEIR_TERM_STATE);
    }
}

/* What comes before and after the steps. */

/* NULL stands for zeros. */
KERNEL states_kernel(const weir_cuda_models, int64_t count, const place from, const place to) {
    each_value(count, [&](int64_t i) { to.own()[i] = from.first ? from.own()[i] : 0; });
}

KERNEL first_real_step_kernel(const weir_cuda_models models, const walk w) {
    const float *mask = model(models).own(w.a.mask);
    each_value(w.a.rows, [&](int64_t row) {
        int step = 0;
        while (mask && step < w.a.steps && mask[weir_recurrent_read_at(&w.a, row, step)] == 0)
            step++;
        ((int *)w.first_real_steps.own())[row] = step;
    });
}

KERNEL transpose_kernel(const weir_cuda_models models, const walk w) {
    const float *from = model(models).own(w.a.recurrent_kernel);
    const int64_t units = w.a.units, width = weir_cell_gates(w.a.cell) * units;
    each_value(units * width,
               [&](int64_t i) { w.transposed.own()[i] = from[i % units * width + i / units]; });
}

/* Calls visit(its row's cell, step, column, element) for a term's operand over the segment. */
template <class Visit>
__device__ void each_operand(const weir_cuda_models &models, const walk &w, int depth,
                             Visit visit) {
    each_value(segment_row(w, w.end_step, 0) * depth, [&](int64_t i) {
        const int step = w.first_step + int(i / depth / w.a.rows);
        visit(cell(models, w, step, int(i / depth % w.a.rows)), step, int(i % depth),
              w.operand.own()[i]);
    });
}

/* After dropout, and with zeros for masked steps. */
KERNEL gather_kernel(const weir_cuda_models models, const walk w, const weir_term term) {
    each_operand(models, w, term.depth, [&](const cell &c, int step, int k, float &element) {
        const float *factors = c.factors(term);
        const float *from =
            term.source == WEIR_TERM_INPUT
                ? c.own(c.a.x) + weir_recurrent_read_at(&c.a, c.row, step) * c.a.inputs
                : c.state_for(term);
        element = c.is_masked ? 0 : factors ? from[k] * factors[k] : from[k];
    });
}

KERNEL scatter_kernel(const weir_cuda_models models, const walk w, const weir_term term) {
    each_operand(models, w, term.depth, [&](const cell &c, int step, int k, float element) {
        const float *factors = c.factors(term);
        float &dx = c.own(c.a.dx)[weir_recurrent_read_at(&c.a, c.row, step) * c.a.inputs + k];
        dx = (term.draw > 0 ? dx : 0) + (factors ? element * factors[k] : element);
    });
}

KERNEL dbias_kernel(const weir_cuda_models models, const walk w, const weir_term term, bool adds) {
    const share my(models, int(segment_row(w, w.end_step, 0)), term.columns);
    const float *dsums = w.sums.own() + term.sum_column + my.column;
    float sum = 0;
    my.each([&](size_t, int row) { sum += dsums[int64_t(row) * weir_recurrent_sums(&w.a)]; });
    sum = sum_across_lanes(sum);
    if (!my.leads()) return;
    float &dbias = my.of(w.a.dbias + term.bias_column);
    dbias = adds ? dbias + sum : sum;
}

/* Recording. */

namespace {

struct recording {
    weir_recorder *r;
    weir_error *err;
    walk w;
    place own_tape;
    int state_floats, sum_floats, weight_columns; /* In a row. */
    bool walks;

    place in_model(const float *buffer) const {
        return {const_cast<float *>(buffer), int64_t(r->models.stride_bytes / sizeof(float))};
    }

    static weir_cuda_matrix matrix(place at, int row_step, bool is_transposed = false) {
        return {at.first, row_step, at.model_floats, is_transposed};
    }

    weir_cuda_matrix weights(const weir_term &term, bool is_transposed) const {
        const float *all = term.source == WEIR_TERM_INPUT ? w.a.kernel : w.a.recurrent_kernel;
        return matrix(in_model(all) + term.column, weight_columns, is_transposed);
    }

    weir_cuda_matrix sums(const weir_term &term, int step) const {
        return matrix(w.sums + (segment_row(w, step, 0) * sum_floats + term.sum_column),
                      sum_floats);
    }

    place states_before(int step) const { return w.states + taped_row(w, step, 0) * state_floats; }
    int segment_rows() const { return int(segment_row(w, w.end_step, 0)); }

    place checkpoint(int segment) const {
        return in_model(w.a.kept) + int64_t(segment) * w.a.rows * state_floats;
    }

    void use_tape(place tape, int first_step, int steps, bool advances) {
        w.gates = tape;
        w.states = tape + int64_t(steps) * w.a.rows * sum_floats;
        w.first_taped_step = first_step;
        w.advances = advances;
    }

    void choose_segment(int index) {
        const int steps = weir_recurrent_segment(&w.a);
        w.first_step = index * steps;
        w.end_step = w.first_step + WEIR_MIN(steps, w.a.steps - w.first_step);
    }

    weir_status copy_states(place from, place to) const {
        const int64_t count = int64_t(w.a.rows) * state_floats;
        return to.first ? record_each_value(r, states_kernel, count, err, count, from, to)
                        : WEIR_OK;
    }

    template <class Kernel> weir_status over_operand(Kernel kernel, const weir_term &term) const {
        return record_each_value(r, kernel, int64_t(segment_rows()) * term.depth, err, w, term);
    }

    /* The block is shaped for a product of this depth and these columns. */
    template <class Kernel>
    weir_status launch_steps(Kernel kernel, int first, int end, int depth, int columns) const {
        const int across =
            weir_cuda_power_of_two(WARP_THREADS, walks ? columns : w.a.units, MOST_THREADS);
        const dim3 block(across,
                         walks ? lanes_for(depth / ELEMENTS_PER_LANE, MOST_THREADS / across) : 1);
        return weir_recorded(r,
                             launch(kernel, dim3(w.a.rows, 1, r->models.count), block, r->stream,
                                    r->models, w, first, end, walks),
                             err);
    }

    weir_status take_segment() const {
        const weir_term *term = w.terms.at, *end = term + w.terms.count;
        for (; term->source == WEIR_TERM_INPUT; term++) {
            WEIR_TRY(over_operand(gather_kernel, *term));
            WEIR_TRY(weir_record_product(r, sums(*term, w.first_step), segment_rows(),
                                         term->columns, term->depth, matrix(w.operand, term->depth),
                                         weights(*term, false), false, err));
        }
        if (walks)
            return launch_steps(recurrent_kernel, w.first_step, w.end_step, w.a.units,
                                term->columns);
        for (int step = w.first_step; step < w.end_step; step++) {
            for (const weir_term *t = term; t < end; t++)
                WEIR_TRY(weir_record_product(r, sums(*t, step), w.a.rows, t->columns, t->depth,
                                             matrix(states_before(step), state_floats),
                                             weights(*t, false), t->adds, err));
            WEIR_TRY(launch_steps(recurrent_kernel, step, step + 1, 0, 0));
        }
        return WEIR_OK;
    }

    weir_status take_steps_back() const {
        if (walks)
            return launch_steps(recurrent_backward_kernel, w.first_step, w.end_step, weight_columns,
                                w.a.units);
        for (int step = w.end_step - 1; step >= w.first_step; step--) {
            WEIR_TRY(launch_steps(recurrent_backward_kernel, step, step + 1, 0, 0));
            for (const weir_term *t = w.terms.at; t < w.terms.at + w.terms.count; t++)
                if (t->source == WEIR_TERM_STATE)
                    WEIR_TRY(weir_record_product(r, matrix(w.dstates, state_floats), w.a.rows,
                                                 t->depth, t->columns, sums(*t, step),
                                                 weights(*t, true), true, err));
        }
        return WEIR_OK;
    }

    weir_status add_gradients(const weir_term &term, bool adds) const {
        const bool is_input = term.source == WEIR_TERM_INPUT;
        const weir_cuda_matrix dsums = sums(term, w.first_step);
        if (is_input && w.a.dx) {
            WEIR_TRY(weir_record_product(r, matrix(w.operand, term.depth), segment_rows(),
                                         term.depth, term.columns, dsums, weights(term, true),
                                         false, err));
            WEIR_TRY(over_operand(scatter_kernel, term));
        }
        if (float *dweights = is_input ? w.a.dkernel : w.a.drecurrent_kernel) {
            WEIR_TRY(over_operand(gather_kernel, term));
            WEIR_TRY(weir_record_product(r,
                                         matrix(in_model(dweights) + term.column, weight_columns),
                                         term.depth, term.columns, segment_rows(),
                                         matrix(w.operand, term.depth, true), dsums, adds, err));
        }
        if (!w.a.dbias || term.bias_column < 0) return WEIR_OK;
        return record_by_columns(r, dbias_kernel, segment_rows(), term.columns, err, w, term, adds);
    }

    weir_status go_forward() {
        const weir_recurrent_args &a = w.a;
        if (a.kept && !a.recomputes)
            use_tape(in_model(a.kept), 0, a.steps, true);
        else
            use_tape(own_tape, 0, 1, false);
        WEIR_TRY(copy_states(in_model(a.first_states), w.states));
        for (int i = 0; i < weir_recurrent_segments(&a); i++) {
            choose_segment(i);
            if (a.recomputes) WEIR_TRY(copy_states(w.states, checkpoint(i)));
            WEIR_TRY(take_segment());
        }
        return copy_states(states_before(a.steps), in_model(a.last_states));
    }

    weir_status go_back() {
        const weir_recurrent_args &a = w.a;
        const int segments = weir_recurrent_segments(&a);
        if (walks)
            WEIR_TRY(
                record_each_value(r, transpose_kernel, int64_t(a.units) * weight_columns, err, w));
        WEIR_TRY(copy_states(in_model(a.dlast_states), w.dstates));
        if (!a.recomputes) use_tape(in_model(a.kept), 0, a.steps, true);
        for (int i = segments - 1; i >= 0; i--) {
            choose_segment(i);
            if (a.recomputes) {
                use_tape(own_tape, w.first_step, weir_recurrent_segment(&a), true);
                WEIR_TRY(copy_states(checkpoint(i), w.states));
                WEIR_TRY(take_segment());
            }
            WEIR_TRY(take_steps_back());
            for (int t = 0; t < w.terms.count; t++)
                WEIR_TRY(add_gradients(w.terms.at[t], a.accumulates || i < segments - 1));
        }
        return copy_states(w.dstates, in_model(a.dfirst_states));
    }
};

} // namespace

weir_status weir_record_recurrent(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_recurrent_args &a = op->recurrent;
    const weir_cuda_recurrence at = weir_cuda_recurrence_of(op);
    const place own = {(float *)(r->workspace + r->cublas_bytes), at.floats};
    recording self = {r,
                      err,
                      {},
                      own + at.tape,
                      weir_recurrent_states(&a),
                      weir_recurrent_sums(&a),
                      weir_cell_gates(a.cell) * a.units,
                      weir_cuda_walks(&a)};
    walk &w = self.w;
    w.a = a, w.terms = weir_recurrent_terms(&a);
    w.sums = own + at.sums, w.operand = own + at.operand, w.dstates = own + at.dstates;
    w.transposed = own + at.transposed, w.first_real_steps = own + at.first_real_steps;
    WEIR_TRY(record_each_value(r, first_real_step_kernel, a.rows, err, self.w));
    return op->backward ? self.go_back() : self.go_forward();
}
