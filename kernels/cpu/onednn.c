/* Only sgemm is used, which is the same in both versions and stays out of the primitive cache. */
#include "kernels/cpu/onednn.h"

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/fork.h"
#include "base/host.h"

enum {
    SLICE_COLUMNS = 512, /* oneDNN's packing buffer grows with a call's columns. */
    PACKED_ROWS = 384,   /* Of `a`, in that buffer. */
    PADDING = 64,
    SPARE_BYTES = 2 << 20, /* One more huge page of its code than the trial touched. */
};

bool weir_onednn_cap(weir_isa isa) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static weir_isa capped_at = WEIR_ISA_AVX512;
    if (weir_isa_widest() == WEIR_ISA_PORTABLE) return false;
    if (isa == weir_isa_widest()) return true;
    dnnl_cpu_isa_t cap = isa == WEIR_ISA_AVX2 ? dnnl_cpu_isa_avx2 : dnnl_cpu_isa_sse41;
    weir_fork_lock(&lock);
    if (dnnl_set_max_cpu_isa(cap) == dnnl_success) capped_at = isa;
    bool capped = capped_at <= isa;
    weir_fork_unlock(&lock);
    return capped;
}

static char layout(weir_matrix m) { return m.column_step == 1 ? 'N' : 'T'; }
static int64_t leading_step(weir_matrix m) { return WEIR_MAX(m.row_step, m.column_step); }

/* The team shares the work out, so oneDNN must start no threads of its own. */
bool weir_onednn_multiply(const weir_product *p) {
    int callers_threads = omp_get_max_threads();
    omp_set_num_threads(1);
    weir_fork_defer(); /* It makes its kernels as they are first needed, under locks. */
    dnnl_status_t status = dnnl_success;
    int slices = (int)weir_divide_up(p->columns, SLICE_COLUMNS);
    for (int i = 0; i < slices && status == dnnl_success; i++) {
        weir_span slice = weir_share(p->columns, WEIR_LINE_FLOATS, i, slices);
        status = dnnl_sgemm(layout(p->a), layout(p->b), p->rows, slice.end - slice.first, p->depth,
                            1, p->a.at, leading_step(p->a),
                            weir_matrix_from(p->b, 0, slice.first).at, leading_step(p->b),
                            p->accumulates ? 1 : 0, p->c + slice.first, p->c_row_step);
    }
    weir_fork_allow();
    omp_set_num_threads(callers_threads);
    return status == dnnl_success;
}

static size_t code_bytes;

/* The library's code adds from 3 to 20 MiB, as the page cache holds it in small pages or huge ones,
 * so no constant is both safe and close. A product in each layout shows what it adds today. */
static void measure_code(void) {
    enum { SIDE = 520, COUNT = SIDE * SIDE };
    size_t before = weir_host_resident_bytes();
    float *zeros = calloc(2L * COUNT, sizeof *zeros);
    if (!zeros) return;
    const weir_matrix rows = {zeros, SIDE, 1}, columns = {zeros, 1, SIDE};
    const weir_matrix pairs[][2] = {{rows, rows}, {rows, columns}, {columns, rows}};
    for (int i = 0; i < WEIR_COUNT(pairs); i++)
        weir_onednn_multiply(&(weir_product){SIDE, SIDE, SIDE, .a = pairs[i][0], .b = pairs[i][1],
                                             .c = zeros + COUNT, .c_row_step = SIDE});
    free(zeros);
    code_bytes = weir_size_subtract(weir_host_resident_bytes(), before);
}

size_t weir_onednn_code_bytes(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, measure_code);
    return code_bytes;
}

size_t weir_onednn_running_bytes(weir_isa isa, int threads) {
    size_t packed_depth = isa == WEIR_ISA_AVX512 ? 384 : 256;
    return SPARE_BYTES +
           threads * packed_depth * (SLICE_COLUMNS + PACKED_ROWS + PADDING) * sizeof(float);
}
