#include "worker/inventory/announced.h"

#include <inttypes.h>

#include "worker/common/printout.h"

void announced_clear(announced_t *announced)
{
    free(announced->backups);
    *announced = (announced_t){0};
}

void announced_add_backup(announced_t *announced, backup_key_t key)
{
    announced->backups = must_grow(announced->backups, announced->count, sizeof key);
    announced->backups[announced->count++] = key;
}

bool announced_has_backup(const announced_t *announced, backup_key_t key)
{
    const backup_key_t *found =
        announced->count
            ? bsearch(&key, announced->backups, announced->count, sizeof key, backup_key_compare)
            : NULL;
    return found && backup_key_equal(*found, key);
}

static void print_keys(FILE *out, const char *name, const backup_key_t *keys, size_t count)
{
    fprintf(out, ",\"%s\":\"", name);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s%" PRIu32 " %" PRId64, i ? " " : "", keys[i].number, keys[i].timestamp);
    putc('"', out);
}

char *announced_encode(const announced_t *announced)
{
    printout_t text;
    FILE *out = printout_open(&text);
    fprintf(out, "{\"state\":\"%s\",\"severity\":\"%s\"", announced->state, announced->severity);
    json_write_figure(out, "unjudged", announced->unjudged);
    json_write_figure(out, "respites", announced->respites);
    json_write_figure(out, "listed", announced->is_listed);
    json_write_figure(out, "moved_on", announced->moved_on);
    json_write_figure(out, "removals", announced->removals);
    json_write_figure(out, "news_from", announced->news_from);
    json_write_figure(out, "resumes", announced->resumes);
    json_write_figure(out, "failed", announced->has_failed);
    json_write_figure(out, "failures", announced->failures);
    print_keys(out, "attempt", &announced->attempt, 1);
    print_keys(out, "newest", &announced->newest, 1);
    print_keys(out, "backups", announced->backups, announced->count);
    putc('}', out);
    return printout_take(&text);
}

static backup_key_t take_key(const char **text)
{
    char *end;
    backup_key_t key = {(uint32_t)strtoul(*text, &end, 10)};
    key.timestamp = strtoll(end, &end, 10);
    *text = end;
    return key;
}

announced_t announced_decode(bytes_t text)
{
    json_t *json = json_parse(text);
    announced_t announced = {
        .is_listed = json_integer(json, "listed"),
        .moved_on = json_integer(json, "moved_on"),
        .removals = json_integer(json, "removals"),
        .news_from = json_integer(json, "news_from"),
        .newest = take_key(&(const char *){json_text(json, "newest")}),
        .attempt = take_key(&(const char *){json_text(json, "attempt")}),
        .resumes = json_integer(json, "resumes"),
        .has_failed = json_integer(json, "failed"),
        .failures = json_integer(json, "failures"),
        .unjudged = json_integer(json, "unjudged"),
        .respites = json_integer(json, "respites"),
    };
    snprintf(announced.state, sizeof announced.state, "%s", json_text(json, "state"));
    snprintf(announced.severity, sizeof announced.severity, "%s", json_text(json, "severity"));
    const char *keys = json_text(json, "backups");
    for (backup_key_t key; (key = take_key(&keys)).number;)
        announced_add_backup(&announced, key);
    json_destroy(&json);
    return announced;
}
