#include "worker/journal/event.h"

#include <inttypes.h>
#include <sodium.h>

#include "base/runtime/alloc.h"
#include "base/runtime/human.h"

event_t *event_copy(const event_t *event)
{
    event_t *copy = must(
        malloc(sizeof *copy + event->burp_client.size + event->note.size + event->details.size));
    char *behind = (char *)(copy + 1);
    *copy = *event;
    copy->burp_client = bytes_store(&behind, event->burp_client);
    copy->note = bytes_store(&behind, event->note);
    copy->details = bytes_store(&behind, event->details);
    return copy;
}

void event_identify(event_t *event, const char *server, int64_t occurrence)
{
    /* Two workers may have different figures for one backup, but two verdicts are two events. */
    bytes_t verdict = event->type == EVENT_HEALTH_CHANGED ? event->details : (bytes_t){0};
    char *text =
        must_format("%s %s %" PRIu32 " %" PRId64 " %" PRId64 " %.*s %.*s", server,
                    event_type_name(event->type), event->backup.number, event->backup.timestamp,
                    occurrence, BYTES_ARGS(verdict), BYTES_ARGS(event->burp_client));
    crypto_generichash(event->id, sizeof event->id, (unsigned char *)text, strlen(text), NULL, 0);
    free(text);
}

static void describe(event_text_t *text, const figures_t *figures)
{
    FILE *out = must(fmemopen(text->note, sizeof text->note, "w"));
    if (figures->files >= 0)
        fprintf(out, "%s file%s", human_count(figures->files).text, figures->files == 1 ? "" : "s");
    if (figures->bytes >= 0)
        fprintf(out, ", %s", human_size(figures->bytes).text);
    if (figures_seconds(figures) >= 0)
        fprintf(out, " in %s", human_duration(figures_seconds(figures)).text);
    if (figures->warnings > 0)
        fprintf(out, ", %s warning%s", human_count(figures->warnings).text,
                figures->warnings == 1 ? "" : "s");
    fclose(out);
}

event_t event_of_backup(event_text_t *text, bytes_t burp_client, backup_key_t backup, int64_t ended,
                        const figures_t *figures)
{
    *text = (event_text_t){0};
    describe(text, figures);
    FILE *out = must(fmemopen(text->details, sizeof text->details, "w"));
    figures_print(out, figures);
    json_write_figure(out, "received", figures->received);
    fclose(out);
    return (event_t){.type = EVENT_BACKUP_FINISHED,
                     .time = ended,
                     .backup = backup,
                     .burp_client = burp_client,
                     .note = bytes_of(text->note),
                     .details = bytes_of(text->details)};
}

event_t event_of_gap(event_text_t *text, int64_t since, int64_t until, const char *reason)
{
    snprintf(text->note, sizeof text->note, "not watched for %s: %s",
             human_duration(MAX(until - since, 0)).text, reason);
    snprintf(text->details, sizeof text->details, ",\"since\":%" PRId64, MIN(since, until));
    return (event_t){.type = EVENT_GAP,
                     .time = until,
                     .note = bytes_of(text->note),
                     .details = bytes_of(text->details)};
}

void event_print(FILE *out, const event_t *event, const char *server)
{
    char id[EVENT_ID_SIZE * 2 + 1];
    fprintf(out, "\"id\":\"%s\",\"time\":%" PRId64 ",\"server\":\"%s\",\"client\":",
            sodium_bin2hex(id, sizeof id, event->id, sizeof event->id), event->time, server);
    if (event->burp_client.size)
        json_write_string(out, event->burp_client);
    else
        fputs("null", out);
    fprintf(out, ",\"type\":\"%s\"", event_type_name(event->type));
    json_write_figure(out, "backup", event->backup.number ? (int64_t)event->backup.number : -1);
    fputs(",\"note\":", out);
    json_write_string(out, event->note);
    if (event->backup.number)
        json_write_figure(out, "timestamp", event->backup.timestamp ? event->backup.timestamp : -1);
    fprintf(out, "%.*s", BYTES_ARGS(event->details));
}

bool event_passes(const event_t *event, const event_filter_t *filter)
{
    bool is_for_client =
        !filter->burp_client.size || bytes_equal(event->burp_client, filter->burp_client);
    if (event->type == EVENT_GAP)
        return is_for_client || !event->burp_client.size;
    return is_for_client && filter->types & 1U << event->type;
}

void events_add(events_t *events, const event_t *event)
{
    events->items = must_grow(events->items, events->count, sizeof(event_t *));
    events->items[events->count++] = event_copy(event);
}

void events_clear(events_t *events)
{
    for (size_t i = 0; i < events->count; i++)
        free(events->items[i]);
    free(events->items);
    *events = (events_t){0};
}

size_t events_after(const events_t *events, int64_t serial)
{
    size_t low = 0, high = events->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (events->items[middle]->serial <= serial)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
