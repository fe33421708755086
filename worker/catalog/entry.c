#include "worker/catalog/entry.h"

#include "worker/catalog/path.h"

bool version_equal(const version_t *a, const version_t *b)
{
    return memcmp(a->numbers, b->numbers, sizeof a->numbers) == 0 && bytes_equal(a->link, b->link);
}

void entry_clear(entry_t *entry)
{
    free(entry->spans);
    *entry = (entry_t){0};
}

static span_t *add_span(entry_t *entry)
{
    if (entry->count == entry->capacity) {
        entry->capacity = entry->capacity * 2 + 4;
        entry->spans = must(reallocarray(entry->spans, entry->capacity, sizeof(span_t)));
    }
    return &entry->spans[entry->count++];
}

void entry_add(entry_t *entry, uint32_t first, uint32_t last, const version_t *version)
{
    span_t *previous = entry->count ? &entry->spans[entry->count - 1] : NULL;
    if (previous && previous->last + 1 == first && version_equal(&previous->version, version))
        previous->last = last;
    else
        *add_span(entry) = (span_t){first, last, *version};
}

const version_t *entry_at(const entry_t *entry, uint32_t slot)
{
    for (size_t i = 0; i < entry->count && entry->spans[i].first <= slot; i++)
        if (slot <= entry->spans[i].last)
            return &entry->spans[i].version;
    return NULL;
}

void entry_context_reset(entry_context_t *context)
{
    *context = (entry_context_t){context->path};
    context->path->size = 0;
}

size_t entry_pack(blob_t *out, entry_context_t *context, const entry_t *entry)
{
    size_t shared = context->path->size = path_shared_size(blob_bytes(context->path), entry->path);
    blob_add(context->path, bytes_after(entry->path, shared));
    pack_number(out, shared);
    pack_string(out, bytes_after(entry->path, shared));
    pack_number(out, entry->count);
    uint32_t next = 0;
    for (size_t place = 0; place < entry->count; place++) {
        const span_t *span = &entry->spans[place];
        pack_number(out, span->first - next);
        pack_number(out, span->last - span->first);
        next = span->last + 1;
        for (size_t i = 0; i < VERSION_NUMBERS; i++)
            pack_change(out, span->version.numbers[i], &context->numbers[i]);
        pack_string(out, span->version.link);
    }
    return shared;
}

bool entry_unpack(unpacker_t *in, entry_context_t *context, uint32_t slots, entry_t *entry)
{
    uint64_t shared = unpack_number(in);
    if (shared > context->path->size)
        return unpack_fail(in);
    context->path->size = (size_t)shared;
    blob_add(context->path, unpack_string(in));
    entry->path = blob_bytes(context->path);
    entry->count = 0;
    uint32_t next = 0;
    for (uint64_t count = unpack_number(in); count && !in->has_failed; count--) {
        uint64_t skipped = unpack_number(in), further = unpack_number(in);
        if (skipped >= slots - next || further >= slots - next - skipped)
            return unpack_fail(in);
        span_t *span = add_span(entry);
        span->first = next + (uint32_t)skipped;
        span->last = span->first + (uint32_t)further;
        next = span->last + 1;
        for (size_t i = 0; i < VERSION_NUMBERS; i++)
            span->version.numbers[i] = unpack_change(in, &context->numbers[i]);
        span->version.link = unpack_string(in);
    }
    return !in->has_failed;
}
