/* Whatever the offsets of a reply are, what is spliced from it is valid JSON. */
#include "tests/fuzz/fuzz.h"

#include "base/runtime/json.h"
#include "tests/fuzz/produce.h"
#include "worker/burp/backup_stats.h"

static void check_splice(const offsets_t *offsets, bytes_t reply, const backup_t *backup,
                         query_kind_t kind)
{
    blob_t *head = offsets_head(offsets, reply, backup, kind);
    blob_t *fragment = blob_of(bytes_of(",\"more\":[]"));
    blob_t *spliced = produce_all(
        kind == QUERY_DIRECTORY ? splice_listing(head, reply, NULL, &(index_place_t){PATH_MISSING})
                                : splice_fragment(head, kind == QUERY_LOG ? fragment : NULL),
        reply.size % 50 + 1);
    blob_release(&fragment);
    json_t *json = json_parse(blob_bytes(spliced));
    CHECK(json);
    json_destroy(&json);
    blob_release(&spliced);
}

static void fuzz(bytes_t input)
{
    bytes_t fragment;
    CHECK(backup_stats_read(input, NULL).saved >= 0);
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
