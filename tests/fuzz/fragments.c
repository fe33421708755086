/* Whatever the offsets of a reply says, what is spliced from it is valid JSON. */
#include "tests/fuzz/fuzz.h"

#include "base/runtime/json.h"
#include "worker/burp/reply_offsets.h"

static void check_splice(const offsets_t *offsets, bytes_t reply, const backup_t *backup,
                         query_kind_t kind)
{
    blob_t *spliced = offsets_begin_reply(offsets, reply, backup, kind);
    CHECK(spliced && blob_append(spliced, bytes_of(kind == QUERY_BACKUP ? "" : ",\"more\":[]")));
    CHECK(offsets_end_reply(spliced, kind));
    json_t *json = json_parse(blob_bytes(spliced));
    CHECK(json);
    json_destroy(&json);
    blob_release(&spliced);
}

static void fuzz(bytes_t input)
{
    bytes_t fragment;
    free(offsets_of_listing(input));
    free(offsets_of_log(input, bytes_of("backup"), &fragment));

    offsets_t *offsets = offsets_of_client(input);
    for (size_t i = 0; offsets && i < offsets->count; i++) {
        const backup_t *backup = &offsets->backups[i];
        check_splice(offsets, input, backup, QUERY_BACKUP);
        if (backup->has_log)
            check_splice(offsets, input, backup, QUERY_LOG);
        if (backup->has_logs)
            check_splice(offsets, input, backup, QUERY_DIRECTORY);
    }
    free(offsets);
}
