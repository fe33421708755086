#include "client/cli/log_lines.h"

#include "base/runtime/alloc.h"
#include "proto/backup_log_lines.h"

typedef struct {
    string_fn *fn;
    void *arg;
    char *line; /* the pieces so far */
    size_t size;
} joiner_t;

static void end_line(joiner_t *joiner)
{
    bytes_t rest = {joiner->line, joiner->size};
    do
        joiner->fn(joiner->arg, bytes_take_until(&rest, '\n'));
    while (bytes_skip(&rest, "\n"));
    joiner->size = 0;
}

static void add_piece(void *arg, bytes_t piece)
{
    joiner_t *joiner = arg;
    size_t size = strnlen(piece.data, piece.size);
    joiner->line = must(realloc(joiner->line, joiner->size + size + 1));
    memcpy(joiner->line + joiner->size, piece.data, size);
    joiner->size += size;
    if (piece.size != BACKUP_LOG_PIECE)
        end_line(joiner);
}

void log_lines_scan(bytes_t list, string_fn *fn, void *arg)
{
    joiner_t joiner = {fn, arg};
    scan_strings(list, add_piece, &joiner);
    if (joiner.size)
        end_line(&joiner);
    free(joiner.line);
}
