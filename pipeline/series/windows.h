/* From a timeline to a model's inputs, in two stages: a step is prepared once, and the windows that
 * hold it are then cut from the prepared steps.
 *
 * A window's targets are normalised by their own mean and deviation in it. So a series is on its
 * own scale even if training never saw it, a trend never leaves the range that the model knows, and
 * nothing after the origin has a say. pipeline/export/forecast.c does the same in ONNX. */
#ifndef WEIR_PIPELINE_SERIES_WINDOWS_H
#define WEIR_PIPELINE_SERIES_WINDOWS_H

#include "pipeline/prepare/scaling.h"
#include "pipeline/series/forecast.h"

/* A window that hardly varies is not magnified beyond this share of the training rows' deviation.
 * With groups, that is the deviation of the series that varies least. */
#define WEIR_LEAST_SCALE 0.1

/* One thread's means of doing so. */
typedef struct weir_cutter {
    /* Set before the layout. The binding has the targets. */
    const weir_forecast *forecast;
    const weir_timeline *timeline;
    const weir_binding *binding;
    const weir_scaling *scaling;

    weir_model_task task;
    int channels;     /* Of a step. */
    int column_count; /* Those that come from columns, */
    int *columns;     /* and their places among a prepared row's inputs. */
    float *stored;    /* A block of the timeline's places. */
    float *inputs;    /* A prepared row. */
    float *empty;     /* A step that has no row. */
} weir_cutter;

void weir_cutter_layout(weir_cutter *cutter, weir_arena *arena);

/* Fills `steps` (count, channels). Their targets are as stored, and NaN where they are missing. */
weir_status weir_cutter_prepare(weir_cutter *cutter, int64_t first_place, int64_t count,
                                float *steps, weir_error *err);

/* Whether a forecast can be made at this place: it has a row, its series began at least a lookback
 * ago, and one of those steps has a target. */
bool weir_is_origin(const weir_timeline *timeline, const weir_series *series, int64_t place,
                    int lookback);

typedef struct weir_cut {
    const weir_series *series;
    int64_t origin; /* A place. */
    /* The origin's prepared step. The lookback's lie before it, and after it those of the horizon
     * that are within the series. */
    const float *step;
    /* (targets): the deviations of this series' training rows, in which its loss is measured. NULL
     * or 0 for the window's own. Only a forecast with groups reads them. */
    const float *units;
    bool to_learn; /* Stray targets are clipped. */
} weir_cut;

/* Writes a row of a model's inputs. */
void weir_cutter_cut(weir_cutter *cutter, weir_cut window, float *x);
/* After that, writes the (horizon, targets) that the model should give. They are NaN from
 * `end_place` on. */
void weir_cutter_cut_targets(const weir_cutter *cutter, weir_cut window, int64_t end_place,
                             const float *x, float *y);

/* For another program's model, of a window whose horizon lies within its series. The targets in its
 * `past` are standardised as the other columns are. `future` may be NULL. */
void weir_cutter_cut_plain(const weir_cutter *cutter, weir_cut window, float *past, float *future);

/* Turns a model's outputs for the inputs `x` into a forecast in the targets' own units. It
 * uncrosses `outputs`. */
void weir_cutter_undo(const weir_cutter *cutter, const float *x, float *outputs, double *forecast);

/* An output is a number of units above the centre, which is less the source's offset. */
typedef struct weir_frame {
    float centre, unit;
} weir_frame;

/* A row of inputs ends with one for each target. */
static inline const weir_frame *weir_frames_in(const float *x, int inputs, int targets) {
    return (const weir_frame *)(x + inputs) - targets;
}

static inline double weir_frame_undo(weir_frame frame, double offset, float output) {
    return (double)output * frame.unit + frame.centre + offset;
}

#endif
