#include "ingest/table/groups.h"

#include "base/context.h"

/* A column with few categories so far is unlikely to be a group, and is looked at in few rows. */
enum { FEW_CATEGORIES = 20, STRIDE_IF_FEW = 16 };

void weir_group_finder_free(weir_group_finder *finder, weir_table *table) {
    for (int i = 0; i < finder->count; i++) weir_sketch_free(&finder->ties[i]);
    if (finder->count > 0) table->budget->planned_bytes -= finder->count * weir_ties_bytes();
    *finder = (weir_group_finder){finder->of_images};
}

static bool may_have_groups(const weir_table *table) {
    return !table->like && !table->group && table->target_count > 0;
}

void weir_group_watch_dropped(weir_table *table) {
    for (int i = 0; may_have_groups(table) && i < table->names.count; i++) {
        weir_field *field = &table->fields[i];
        field->watched = field->role == WEIR_ROLE_DROPPED;
        if (!field->watched) continue;
        field->role = WEIR_ROLE_FEATURE;
        field->rule = (weir_rule){.accepts = ~0U, .left_out = "--drop"};
    }
}

/* As --drop leaves a field: with no rule, under which nothing looks for its values in a block. */
static void drop(weir_field *field) {
    field->watched = false;
    field->role = WEIR_ROLE_DROPPED;
    field->rule = (weir_rule){0};
    field->tally = WEIR_EMPTY_TALLY;
}

void weir_group_stop_watching(weir_table *table, bool all) {
    for (weir_field *field = table->fields; field < table->fields + table->names.count; field++) {
        if (field->watched && (all || !field->rule.nominal)) drop(field);
    }
}

static bool is_candidate(const weir_field *field) {
    return field->role == WEIR_ROLE_FEATURE && field->rule.nominal && !field->categorical;
}

/* They are spread evenly over the table. Dates are left out: rows that were made together are close
 * in time whatever names them. */
static void choose_features(weir_group_finder *finder, const weir_table *table) {
    int stride = (int)weir_divide_up(table->schema.shape[0], WEIR_TIED_FEATURES);
    for (const weir_field *field = table->fields; field < table->fields + table->names.count;
         field++)
        if (field->role == WEIR_ROLE_FEATURE && !field->rule.left_out &&
            field->rule.kind != WEIR_COLUMN_DATE && field->at % stride == 0)
            finder->features[finder->feature_count++] = field;
}

weir_status weir_group_finder_begin(weir_group_finder *finder, weir_table *table, weir_error *err) {
    weir_group_finder_free(finder, table);
    if (!may_have_groups(table)) return WEIR_OK;
    int count = 0;
    for (int i = 0; i < table->names.count && count < WEIR_GROUP_CANDIDATES; i++)
        if (is_candidate(&table->fields[i])) finder->candidates[count++] = &table->fields[i];
    WEIR_TRY(weir_budget_take(table->budget, count * weir_ties_bytes(), "looking for groups", err));
    finder->count = count;
    for (int i = 0; i < count; i++) WEIR_TRY(weir_ties_init(&finder->ties[i], err));
    choose_features(finder, table);
    return WEIR_OK;
}

static float value_at(const weir_block *block, const weir_field *field, int row) {
    return block->values[field->at + row * field->stride];
}

void weir_group_finder_add(weir_group_finder *finder, const weir_block *block) {
    const float *targets = weir_block_targets(block);
    size_t target_count = (size_t)block->map->table->target_count;
    for (int i = 0; i < finder->count; i++) {
        const weir_field *field = finder->candidates[i];
        bool has_few =
            !weir_field_is_hashed(field) && field->column->categories.count < FEW_CATEGORIES;
        for (int row = 0; row < block->rows; row += has_few ? STRIDE_IF_FEW : 1) {
            float name = value_at(block, field, row), target = targets[row * target_count];
            if (isnan(name) || isnan(target)) continue;
            float *features = weir_ties_add(&finder->ties[i], (uint64_t)name, target);
            for (int j = 0; features && j < finder->feature_count; j++)
                features[j] = value_at(block, finder->features[j], row);
        }
    }
}

static bool fixes_target(const weir_group_finder *finder, const weir_ties_verdict *verdicts,
                         const weir_field *field) {
    for (int i = 0; i < finder->count; i++)
        if (finder->candidates[i] == field) return verdicts[i].fixing != WEIR_FIXES_NOT;
    return false;
}

/* One feature is enough to know a name by. But a column that only nearly fixes the target is most
 * often a good feature, as a postcode is for a rent, so there it takes most of them. */
static bool features_cluster(const weir_group_finder *finder, const weir_ties_verdict *verdicts,
                             int candidate) {
    const double most = 0.5, some = 0.3, slightly = 0.1;
    if (finder->of_images) return true;
    weir_closeness all = {0};
    bool any = false;
    for (int i = 0; i < finder->feature_count; i++) {
        const weir_field *feature = finder->features[i];
        if (fixes_target(finder, verdicts, feature)) continue;
        weir_closeness own = weir_ties_closeness(&finder->ties[candidate], i,
                                                 feature->rule.kind == WEIR_COLUMN_CATEGORY);
        any |= weir_closeness_leads(own, some);
        all.closer += own.closer;
        all.further += own.further;
    }
    if (verdicts[candidate].fixing == WEIR_FIXES_NEARLY) return weir_closeness_leads(all, most);
    return any || weir_closeness_leads(all, slightly);
}

static weir_status refuse(const weir_table *table, const weir_field *field, weir_error *err) {
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "all rows with the same '%s' have the same '%s'. If new rows will have new values "
        "there, as with patients, give --group %s, so that the score is for those. If they "
        "will have these values again, as with products, give --categorical %s. If it only "
        "restates the target, give --drop %s",
        field->name, table->schema.targets[0].name, field->name, field->name, field->name);
}

weir_status weir_group_finder_decide(const weir_group_finder *finder, weir_table *table,
                                     bool *found, weir_error *err) {
    const double seldom = 0.25; /* Free text with fewer repeats would be no feature either. */
    weir_ties_verdict verdicts[WEIR_GROUP_CANDIDATES];
    for (int i = 0; i < finder->count; i++)
        verdicts[i] =
            weir_ties_judge(&finder->ties[i], table->schema.task == WEIR_TASK_CLASSIFICATION);
    int coarsest = -1, doubtful = -1;
    for (int i = 0; i < finder->count; i++) {
        weir_field *field = finder->candidates[i];
        if (verdicts[i].fixing == WEIR_FIXES_NOT) continue;
        if (!verdicts[i].restates_target && features_cluster(finder, verdicts, i)) {
            field->names_groups = true;
            if (coarsest < 0 || verdicts[i].names < verdicts[coarsest].names) coarsest = i;
        } else if (verdicts[i].fixing == WEIR_FIXES_FULLY && !field->watched &&
                   (!field->rule.left_out || verdicts[i].repeated_share > seldom)) {
            if (doubtful < 0) doubtful = i;
        }
    }
    *found = coarsest >= 0;
    if (!*found) return doubtful < 0 ? WEIR_OK : refuse(table, finder->candidates[doubtful], err);
    table->group = finder->candidates[coarsest]->name;
    weir_notice(
        table->context,
        "column '%s' is a group and no feature: the rows of each value share their target, so "
        "they stay on one side of every split; %s",
        table->group,
        finder->candidates[coarsest]->watched ? "training with --split random overrides that"
                                              : "--categorical would make it a feature instead");
    for (int i = 0; i < finder->count; i++)
        if (finder->candidates[i]->names_groups) drop(finder->candidates[i]);
    return WEIR_OK;
}
