/* A block of the catalog is unpacked within its bounds, and what it gives packs to the same. */
#include "tests/fuzz/fuzz.h"

#include "worker/catalog/entry.h"

enum { SLOTS = 9 };

static void check_round_trip(const entry_t *entry)
{
    blob_t *packed = blob_new();
    entry_context_t context = {blob_new()};
    entry_pack(packed, &context, entry);
    entry_context_reset(&context);
    entry_t again = {0};
    CHECK(entry_unpack(&(unpacker_t){blob_bytes(packed)}, &context, SLOTS, &again));
    CHECK(bytes_equal(again.path, entry->path));
    for (uint32_t slot = 0; slot < SLOTS; slot++) {
        const version_t *first = entry_at(entry, slot), *second = entry_at(&again, slot);
        CHECK(first && second ? version_equal(first, second) : first == second);
    }
    CHECK(!entry_at(entry, SLOTS));
    entry_clear(&again);
    blob_release(&context.path);
    blob_release(&packed);
}

static void fuzz(bytes_t input)
{
    entry_context_t context = {blob_new()};
    entry_t entry = {0};
    for (unpacker_t in = {input}; in.rest.size && entry_unpack(&in, &context, SLOTS, &entry);)
        check_round_trip(&entry);
    entry_clear(&entry);
    blob_release(&context.path);
}
