/* A Keras model on a back end, in planned memory. Its caller fills the ring and decides what each
 * slot is for, so epochs, callbacks and metrics stay on Keras' side. weir.h has the other calls. */
#ifndef WEIR_PIPELINE_TRAINER_TRAINER_H
#define WEIR_PIPELINE_TRAINER_TRAINER_H

#include "base/json.h"

/* Close it even after a failure. */
weir_status weir_trainer_open(weir_keras **model, const json_t *request,
                              const weir_context *context, weir_error *err);
json_t *weir_trainer_describe(const weir_keras *self);

#endif
