/* What every part of the worker shares. It outlives them all. */
#pragma once

#include "base/runtime/blob.h"
#include "base/runtime/thread.h"
#include "conf/settings.h"
#include "proto/metrics.h"
#include "worker/common/compressor.h"

typedef struct {
    const settings_t *settings; /* a reload changes them in place */
    loop_t *loop;
    timers_t *timers;
    thread_t *thread; /* for computing; it never waits for a disk or a peer */
    thread_t *disk;   /* for data_dir */
    compressor_t *compressor;
    metrics_t metrics;
    size_t request_bytes; /* of all requests that have not ended, against max_queue */
} context_t;
