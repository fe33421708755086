/* Asks for a restore of CLIENT [N] PATH..., and hands on its archive as that arrives. It shows the
 * progress, and tells of each file that is not as burp lists it. */
#pragma once

#include <archive.h>

#include "client/cli/target.h"

#define OPTIONS_TO_RESTORE \
    ((OPTIONS_TO_ASK & ~WITH(JSON)) | WITH(ASK_PASSWORD) | WITH(PASSWORD_FILE))

/* Start with the target's options and handle set. */
typedef struct {
    target_t target;
    bool is_quiet; /* the files go to the terminal, where a bar would get between them */

    failure_t failure;
    uint32_t backup;
    char *password;
    uint64_t stream; /* 0 unless it is open */
    burpmq_reply_t *chunk;
    bool is_in_archive;
    int64_t entries, bytes; /* that the archive is to hold */
    int64_t received;
    nanos_t progress_due;
} download_t;

/* Reads the arguments and the password. */
MUST_CHECK bool download_prepare(download_t *download);
MUST_CHECK bool download_start(download_t *download, bool wants_one_file);

/* The archive's next piece, which lasts until the next call. Empty at the end, and on a failure. */
bytes_t download_next(download_t *download);

/* Reads those pieces as tar. Free it. NULL if there are none. */
MUST_CHECK struct archive *download_open(download_t *download);

/* The reader has returned an error. Unless the stream has failed, the archive is to blame. */
void download_blame(download_t *download, struct archive *reader);

/* Unless something has failed, it waits for the stream's end. It then reports any failure. */
MUST_CHECK exit_code_t download_end(download_t *download);
