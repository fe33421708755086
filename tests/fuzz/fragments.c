/* Whatever the outline of a reply says, what is spliced from it is valid JSON. */
#include "tests/fuzz/fuzz.h"

#include "base/runtime/json.h"
#include "worker/outline.h"

static void check_splice(const outline_t *outline, bytes_t reply, const backup_t *backup,
                         query_kind_t kind)
{
    blob_t *spliced = outline_begin_reply(outline, reply, backup, kind);
    CHECK(spliced && blob_append(spliced, bytes_of(kind == QUERY_BACKUP ? "" : ",\"more\":[]")));
    CHECK(outline_end_reply(spliced, kind));
    json_t *json = json_parse(blob_bytes(spliced));
    CHECK(json);
    json_destroy(&json);
    blob_release(&spliced);
}

static void fuzz(bytes_t input)
{
    bytes_t fragment;
    free(outline_of_listing(input));
    free(outline_of_log(input, bytes_of("backup"), &fragment));

    outline_t *outline = outline_of_client(input);
    for (size_t i = 0; outline && i < outline->count; i++) {
        const backup_t *backup = &outline->backups[i];
        check_splice(outline, input, backup, QUERY_BACKUP);
        if (backup->has_log)
            check_splice(outline, input, backup, QUERY_LOG);
        if (backup->has_logs)
            check_splice(outline, input, backup, QUERY_DIRECTORY);
    }
    free(outline);
}
