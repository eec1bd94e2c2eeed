/* Images as a kind of source: folders or archives of them, or single files.
 *
 * The files are listed and their headers read (album.h), which settles the frame and the memory
 * before any pixel is decoded. They are labelled by their folders or from a table (labels.h), and
 * then decoded on all cores (stream.h). */
#ifndef WEIR_INGEST_IMAGE_IMAGE_H
#define WEIR_INGEST_IMAGE_IMAGE_H

#include "ingest/image/album.h"
#include "ingest/sink.h"

/* frame.c: takes the frame from the flags, and leaves 0 where they do not say. */
weir_status weir_frame_ask(weir_frame *frame, const weir_ingest_options *options, weir_error *err);
/* Fills those gaps from another schema, with which the rest must agree. `whose` names it. */
weir_status weir_frame_follow(weir_frame *frame, const weir_schema *like, const char *whose,
                              weir_error *err);
/* Fills them from the images, and finds the files that do not suit it. `like` is NULL unless the
 * frame follows it. */
weir_status weir_frame_settle(weir_frame *frame, const weir_album *album, const weir_schema *like,
                              weir_error *err);
/* Sets the schema's kind, shape, scale and `reading`. `like` may be NULL. */
weir_status weir_frame_describe(const weir_frame *frame, const weir_schema *like,
                                weir_schema *schema, weir_error *err);

/* channels.c: sets the channels, if no flag has, and what they hold. An alpha is kept if any file
 * has one, though it may prove to be opaque. */
void weir_frame_choose_channels(weir_frame *frame, const weir_album *album);
/* Blames the files that the frame cannot hold. If its channels `were_given`, by a flag or a model,
 * a picture's colours may be taken without its bands. */
weir_status weir_frame_vet(const weir_frame *frame, const weir_album *album, bool were_given,
                           weir_error *err);

/* depth.c: sets white. It decodes some of the files of 16 bits, to see how many of those they use.
 */
weir_status weir_frame_find_white(weir_frame *frame, const weir_album *album, weir_error *err);
/* Raises white to cover one more image, whose samples were kept. */
void weir_frame_widen(weir_frame *frame, const float *x);

/* stream.c: gives a source the checksum that ingesting it would. */
weir_status weir_image_fingerprint(weir_input *source, const weir_context *context,
                                   weir_error *err);

/* store.c and rows.c: the two ways in. */
weir_status weir_image_store(weir_sink *sink, weir_error *err);
weir_status weir_image_rows_open(weir_rows **rows, weir_input *input,
                                 const weir_rows_request *request,
                                 const weir_source_options *reading, const weir_context *context,
                                 weir_error *err);

#endif
