/* Finds a Windows file's contents among the headers that its backup has, which Microsoft's
 * [MS-BKUP] specifies. burp's own -x is no use: it empties a file that has no headers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A run of the contents. Between two runs, they are zeroes. */
typedef struct {
    int64_t offset; /* in the contents */
    int64_t source; /* in the file as burp restored it */
    int64_t size;
} extent_t;

/* Set the first two members. */
typedef struct {
    int fd;
    int64_t file_size;
    extent_t extent;  /* the last that was found */
    int64_t next;     /* where the next header is. It stays 0 if the file has none */
    bool is_in_data;  /* sparse blocks are the contents', and not an alternate stream's */
    bool is_reparsed; /* the contents may be elsewhere, as with deduplication */
    bool is_malformed;
} vss_reader_t;

/* Moves to the next extent, which may be empty. False at the end, or if it is malformed. */
bool vss_next(vss_reader_t *reader);

/* Whether the file is in the form in which Windows hands out those that EFS has encrypted. */
bool vss_is_efs(int fd);
