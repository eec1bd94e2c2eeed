#include "ingest/array/units.h"

#include "base/context.h"

enum {
    WIDEST_RATIO = 64,    /* Between the reaches of two ranges that are on one scale. */
    WIDEST_UNSCALED = 16, /* Images that were standardised stay within it. */
};

weir_units weir_units_of(const weir_sink *sink, weir_schema *schema) {
    weir_units units = {sink, schema, WEIR_EMPTY_RANGE, WEIR_EMPTY_RANGE, .factor = 1};
    const weir_spread *stored = sink->base ? &sink->base->statistics.spreads[0] : NULL;
    units.joins = stored != NULL;
    if (stored && stored->count > 0)
        units.earlier = (weir_range){(float)stored->min, (float)stored->max};
    return units;
}

static int stored_white(const weir_units *units) {
    const weir_schema *like = units->sink->job->like;
    int like_white = like ? weir_schema_white(like) : 0;
    if (units->sink->base) return like_white;
    if (units->made_bytes) return 255;
    if (units->schema->kind != WEIR_ROWS_IMAGE && !like_white) return 0;
    int white = weir_range_white(weir_range_join(units->earlier, units->current));
    if (!like) return white;
    white = weir_white_beside(white, units->element, like_white);
    /* Integers that reach only 1 may just be dark. */
    weir_element_kind kind = units->element.kind;
    bool is_integer = kind == WEIR_ELEMENT_UNSIGNED || kind == WEIR_ELEMENT_SIGNED;
    return white == 1 && is_integer && like_white ? like_white : white;
}

/* A --scale that was typed in decimals stands for the factor that it is next to. */
static double tidied(double factor) {
    const double usual[] = {1, 255, 1.0 / 255};
    for (int i = 0; i < WEIR_COUNT(usual); i++)
        if (fabs(factor / usual[i] - 1) < 1e-4) return usual[i];
    return factor;
}

static weir_status begin_first(weir_units *units, weir_array_file *array, float *values,
                               int batch_rows, weir_error *err) {
    const weir_schema *like = units->sink->job->like;
    weir_element_kind kind = array->element.kind;
    units->element = array->element;
    /* Standardising takes no notice of a scale, which therefore could not undo the 255. */
    if (units->schema->dtype != WEIR_DTYPE_UINT8 || kind != WEIR_ELEMENT_FLOAT ||
        (like && weir_schema_imputes(like)) || weir_schema_is_sequence(units->schema))
        return WEIR_OK;
    weir_glimpse glimpse;
    WEIR_TRY(weir_array_glimpse(array, values, batch_rows, &glimpse, err));
    units->made_bytes = glimpse.is_telling && glimpse.white == 1;
    if (units->made_bytes) units->factor = 255;
    return WEIR_OK;
}

weir_status weir_units_begin(weir_units *units, weir_array_file *array, float *values,
                             int batch_rows, weir_error *err) {
    const weir_ingest_job *job = units->sink->job;
    int white = stored_white(units);
    if (!units->joins) {
        WEIR_TRY(begin_first(units, array, values, batch_rows, err));
    } else if (job->options->scale != 0) {
        if (units->sink->base) units->factor = tidied(job->options->scale / job->like->scale);
    } else if (white) {
        weir_glimpse glimpse;
        WEIR_TRY(weir_array_glimpse(array, values, batch_rows, &glimpse, err));
        units->factor = weir_glimpse_factor(glimpse, array->element, white);
    }
    return weir_units_record(units, err);
}

/* Images that have no white, such as CT scans of -1000 to 3000, are still brought to about 1. */
static double full_scale_of(const weir_units *units) {
    float reach = weir_range_reach(weir_range_join(units->earlier, units->current));
    return units->schema->kind == WEIR_ROWS_IMAGE && reach > WIDEST_UNSCALED
               ? weir_full_scale(reach)
               : 1;
}

/* With --like, white must come out as it does there, whichever way each source writes it. */
static double scale_for(const weir_units *units, int white) {
    const weir_ingest_job *job = units->sink->job;
    double undoing = units->made_bytes ? 255 : 1;
    if (job->options->scale != 0) return job->options->scale / undoing;
    if (!job->like) return 1 / (white ? white : full_scale_of(units));
    int like_white = weir_schema_white(job->like);
    if (!white || !like_white) return job->like->scale / undoing;
    return white == like_white ? job->like->scale : job->like->scale * like_white / white;
}

weir_status weir_units_record(weir_units *units, weir_error *err) {
    weir_schema *schema = units->schema;
    if (units->sink->base || weir_schema_is_measured(schema)) return WEIR_OK;
    int white = stored_white(units);
    schema->scale = scale_for(units, white);
    weir_json_put(&schema->reading, "white", json_integer(white));
    return schema->reading ? WEIR_OK : weir_fail_memory(err);
}

static bool are_apart(const weir_units *units) {
    weir_range then = units->earlier, now = units->current;
    float before = weir_range_reach(then), after = weir_range_reach(now);
    if (!(before > 0 && after > 0) || units->schema->offsets ||
        weir_schema_holds_tokens(units->schema) || units->schema->kind == WEIR_ROWS_SIGNAL ||
        weir_schema_is_measured(units->schema))
        return false;
    bool far = WEIR_MAX(before, after) > WIDEST_RATIO * WEIR_MIN(before, after);
    int white = units->sink->base ? weir_schema_white(units->schema) : weir_range_white(then);
    int own_white = weir_range_white(now);
    /* Deep images may prove to use another bit or two. */
    if (units->schema->kind == WEIR_ROWS_IMAGE && weir_white_is_deep(white))
        return !own_white || own_white > 4 * white + 3;
    if (weir_white_is_deep(own_white)) own_white = 0;
    if (units->schema->kind == WEIR_ROWS_IMAGE || weir_schema_white(units->schema))
        return white ? !own_white || own_white > white : own_white || far;
    /* Features may have any range, so only flattened images of both kinds stand out. */
    return far && weir_range_white(then) * own_white == 255;
}

weir_status weir_units_end(weir_units *units, const char *source, weir_error *err) {
    const weir_ingest_job *job = units->sink->job;
    weir_range then = units->earlier, now = units->current;
    if (units->joins && job->options->scale == 0 && are_apart(units))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s runs from %s to %s, but the rows before it from %s to %s; bring it to "
                         "their scale, or say with --scale what training should multiply it by",
                         source, weir_float_text((float)(now.low / units->factor)).text,
                         weir_float_text((float)(now.high / units->factor)).text,
                         weir_float_text(then.low).text, weir_float_text(then.high).text);
    if (units->factor != 1)
        weir_notice(job->context, "%s is stored %s by %s, to %s", source,
                    units->factor > 1 ? "multiplied" : "divided",
                    weir_float_text((float)WEIR_MAX(units->factor, 1 / units->factor)).text,
                    units->joins ? "match the rows before it" : "make bytes of it");
    units->earlier = weir_range_join(then, now);
    units->current = WEIR_EMPTY_RANGE;
    units->joins = true;
    return WEIR_OK;
}
