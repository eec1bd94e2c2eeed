/* An album's images, decoded side by side and handed over in order. After a fault that may not be
 * skipped, the rest are still decoded, so that one run names every bad file. */
#ifndef WEIR_INGEST_IMAGE_STREAM_H
#define WEIR_INGEST_IMAGE_STREAM_H

#include "base/pool.h"
#include "ingest/image/album.h"

/* Zero it, and set the first four. */
typedef struct weir_image_stream {
    weir_album *album;
    weir_frame frame;
    bool skip_bad;
    bool fingerprints; /* Adds each image's checksum to its source's. */
    size_t shared_bytes, worker_bytes;
    weir_pool *pool;
    size_t large_bytes;
    pthread_mutex_t large; /* Large images are decoded one at a time. */
    struct weir_image_job *jobs;
    int job_count, submitted, taken;
    bool spoilt;
    struct {
        int count;
        const weir_image_file *first;
    } found[WEIR_FINDING_COUNT];
} weir_image_stream;

typedef struct weir_image {
    const weir_image_file *file; /* NULL at the end. */
    float *x;                    /* Valid until the next; NULL if the file gives no row. */
} weir_image;

/* Sets `shared_bytes` and `worker_bytes`. Fails, naming the file, if one image is too much. */
weir_status weir_image_stream_plan(weir_image_stream *stream, size_t other_bytes, weir_error *err);
weir_status weir_image_stream_open(weir_image_stream *stream, weir_pool *pool, weir_error *err);
/* At the end it gives the notices, and fails for the faults. */
weir_status weir_image_stream_next(weir_image_stream *stream, weir_image *image, weir_error *err);
/* Goes back to the first file. The frame may then change, within the size that it was opened with.
 */
void weir_image_stream_rewind(weir_image_stream *stream);
/* Before the pool is closed. */
void weir_image_stream_close(weir_image_stream *stream);

#endif
