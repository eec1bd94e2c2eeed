#include "ingest/ties.h"

#include <math.h>

#include "base/random.h"

enum {
    SAMPLED_NAMES = 680,
    KEPT_ROWS = 3,
    FEWEST_REPEATED_NAMES = 20,
    FEWEST_TELLING_NAMES = 3, /* Whose target differs from that of most others. */
    FEWEST_TELLING_ROWS = 10, /* That chance would give another target than their name's first. */
    DEVIATIONS_BEYOND_CHANCE = 4,
};

/* The most of chance's variation that may be left among the rows of a name. */
#define LEFT_IF_FULLY_FIXED 0.02
#define LEFT_IF_NEARLY_FIXED 0.1

typedef struct name_tally {
    double rows, other_targets; /* Than the first's. */
    double sum, squares;        /* Of the targets' distances from the first. */
    float first_target;
    float features[KEPT_ROWS][WEIR_TIED_FEATURES];
} name_tally;

size_t weir_ties_bytes(void) { return weir_sketch_bytes(SAMPLED_NAMES, sizeof(name_tally)); }

weir_status weir_ties_init(weir_sketch *ties, weir_error *err) {
    return weir_sketch_init(ties, SAMPLED_NAMES, sizeof(name_tally), err);
}

float *weir_ties_add(weir_sketch *ties, uint64_t name, float target) {
    int slot = weir_sketch_add(ties, weir_random_mix(name + 1));
    if (slot < 0) return NULL;
    name_tally *tally = weir_sketch_record(ties, slot);
    if (tally->rows++ == 0) tally->first_target = target;
    double distance = (double)target - tally->first_target;
    tally->other_targets += distance != 0;
    tally->sum += distance;
    tally->squares += distance * distance;
    return tally->rows <= KEPT_ROWS ? tally->features[(int)tally->rows - 1] : NULL;
}

/* Fills `list` (SAMPLED_NAMES) with the names that have at least so many rows, and counts them. */
static int list_names(const weir_sketch *ties, double least_rows, const name_tally **list) {
    int count = 0;
    for (int slot = 0; slot < ties->slots; slot++) {
        const name_tally *tally = weir_sketch_record(ties, slot);
        if (tally->rows >= least_rows) list[count++] = tally;
    }
    return count;
}

/* What chance would do is shown by the first rows of the other names. */
weir_ties_verdict weir_ties_judge(const weir_sketch *ties, bool classes) {
    const name_tally *names[SAMPLED_NAMES];
    int count = list_names(ties, 1, names), repeated = 0, sharing = 0;
    double later_rows = 0, telling_names = 0;
    struct {
        double differing, squares;
    } within = {0}, by_chance = {0};
    for (int i = 0; count > 1 && i < count; i++) {
        const name_tally *own = names[i];
        double differing = 0, squares = 0;
        for (int other = 0; other < count; other++) {
            double distance = (double)names[other]->first_target - own->first_target;
            differing += distance != 0;
            squares += distance * distance / 2;
        }
        sharing += differing < count - 1;
        if (own->rows < 2) continue;
        repeated++;
        later_rows += own->rows - 1;
        telling_names += differing / (count - 1);
        within.differing += own->other_targets;
        within.squares += own->squares - own->sum * own->sum / own->rows;
        by_chance.differing += (own->rows - 1) * differing / (count - 1);
        by_chance.squares += (own->rows - 1) * squares / (count - 1);
    }
    weir_ties_verdict verdict = {WEIR_FIXES_NOT, count / weir_sketch_share(ties),
                                 later_rows / fmax(later_rows + count, 1), classes && sharing == 0};
    if (repeated < FEWEST_REPEATED_NAMES || telling_names < FEWEST_TELLING_NAMES ||
        by_chance.differing < FEWEST_TELLING_ROWS)
        return verdict;
    if (within.differing <= LEFT_IF_FULLY_FIXED * by_chance.differing)
        verdict.fixing = WEIR_FIXES_FULLY;
    else if (classes ? within.differing <= LEFT_IF_NEARLY_FIXED * by_chance.differing
                     : within.squares <= LEFT_IF_NEARLY_FIXED * by_chance.squares)
        verdict.fixing = WEIR_FIXES_NEARLY;
    return verdict;
}

/* NaN if either is missing. */
static double distance_of(float a, float b, bool is_category) {
    double distance = fabs((double)a - b);
    return is_category && distance > 0 ? 1 : distance;
}

weir_closeness weir_ties_closeness(const weir_sketch *ties, int feature, bool is_category) {
    const name_tally *names[SAMPLED_NAMES];
    weir_closeness closeness = {0};
    for (int i = 0, count = list_names(ties, 2, names); i < count; i++) {
        const name_tally *own = names[i], *other = names[(i + 1) % count];
        for (int row = 1; row < KEPT_ROWS && row < own->rows; row++) {
            float value = own->features[row][feature];
            double within = distance_of(value, own->features[row - 1][feature], is_category);
            double across = distance_of(value, other->features[row - 1][feature], is_category);
            closeness.closer += within < across;
            closeness.further += within > across;
        }
    }
    return closeness;
}

bool weir_closeness_leads(weir_closeness closeness, double share) {
    double pairs = closeness.closer + closeness.further,
           lead = closeness.closer - closeness.further;
    return lead > 0 && lead >= share * pairs && lead >= DEVIATIONS_BEYOND_CHANCE * sqrt(pairs);
}
