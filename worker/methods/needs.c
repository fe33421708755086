#include "worker/methods/needs.h"

#include <inttypes.h>

/* A backup that has been added can be lost again, to damage or to a lower max_catalog. */
enum { DEMANDS_MAX = 2 };

void needs_clear(needs_t *needs)
{
    for (uint32_t i = 0; i < needs->backups.count; i++)
        free(needs->items[i].reason);
    free(needs->items);
    backup_set_clear(&needs->backups);
    needs->items = NULL;
}

static bool is_chosen(const inquiry_spec_t *spec, backup_key_t key)
{
    const uint32_t *numbers = spec->question.backups;
    return numbers[0] ? key.number == numbers[0] || key.number == numbers[1]
                      : !spec->since || key.timestamp >= spec->since;
}

uint32_t needs_choose(needs_t *needs, const inquiry_spec_t *spec, const backup_set_t *listed)
{
    needs_t former = *needs;
    needs->backups = (backup_set_t){0};
    needs->items = must(calloc(listed->count + 1, sizeof(need_t)));
    uint32_t absent[] = {spec->question.backups[0], spec->question.backups[1]};
    for (uint32_t i = 0; i < listed->count; i++) {
        backup_key_t key = listed->keys[i];
        if (!is_chosen(spec, key))
            continue;
        if (backup_set_has(&former.backups, key)) {
            need_t *known = &former.items[backup_set_place(&former.backups, key)];
            needs->items[needs->backups.count] = *known;
            known->reason = NULL;
        }
        backup_set_add(&needs->backups, key);
        for (size_t side = 0; side < COUNT_OF(absent); side++)
            absent[side] = absent[side] == key.number ? 0 : absent[side];
    }
    needs_clear(&former);
    return absent[0] ? absent[0] : absent[1];
}

static bool is_lacking(const needs_t *needs, uint32_t i)
{
    return !needs->items[i].reason &&
           !catalog_has(needs->catalog, needs->burp_client, needs->backups.keys[i]);
}

size_t needs_count_lacking(const needs_t *needs)
{
    size_t count = 0;
    for (uint32_t i = 0; i < needs->backups.count; i++)
        count += is_lacking(needs, i);
    return count;
}

bool needs_next(needs_t *needs, bool waits, backup_key_t *key, nanos_t now)
{
    for (uint32_t i = needs->backups.count; i--;) {
        if (!is_lacking(needs, i))
            continue;
        *key = needs->backups.keys[i];
        const char *reason = catalog_refusal(needs->catalog, needs->burp_client, *key, now);
        if (!reason && waits && needs->items[i].demands++ < DEMANDS_MAX)
            return true;
        if (!reason) {
            catalog_want(needs->catalog, needs->burp_client, *key);
            reason = "not catalogued yet";
        }
        needs->items[i].reason = must_format("%s", reason);
    }
    return false;
}

backup_set_t needs_met(const needs_t *needs)
{
    backup_set_t met = {0};
    for (uint32_t i = 0; i < needs->backups.count; i++)
        if (!needs->items[i].reason)
            backup_set_add(&met, needs->backups.keys[i]);
    return met;
}

void needs_give_up(needs_t *needs, const char *reason)
{
    for (uint32_t i = 0; i < needs->backups.count; i++)
        if (!needs->items[i].reason)
            needs->items[i].reason = must_format("%s", reason);
}

static bool has_reason(const needs_t *needs, uint32_t i, const char *reason)
{
    return needs->items[i].reason && strcmp(needs->items[i].reason, reason) == 0;
}

static void print_row(FILE *out, const needs_t *needs, const char *reason)
{
    fputs("{\"missing\":", out);
    json_write_string(out, needs->burp_client);
    fputs(",\"backups\":[", out);
    const char *separator = "";
    for (uint32_t i = 0; i < needs->backups.count; i++) {
        if (has_reason(needs, i, reason)) {
            fprintf(out, "%s%" PRIu32, separator, needs->backups.keys[i].number);
            separator = ",";
        }
    }
    fputs("],\"reason\":", out);
    json_write_string(out, bytes_of(reason));
    fputs("}\n", out);
}

void needs_print_missing(FILE *out, const needs_t *needs)
{
    for (uint32_t i = 0; i < needs->backups.count; i++) {
        const char *reason = needs->items[i].reason;
        uint32_t first = 0;
        while (reason && !has_reason(needs, first, reason))
            first++;
        if (reason && first == i)
            print_row(out, needs, reason);
    }
}

void needs_print_unknown(FILE *out, const needs_t *needs, const char *reason)
{
    print_row(out, &(needs_t){.burp_client = needs->burp_client}, reason);
}
