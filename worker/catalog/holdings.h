/* What the catalog holds of each burp client, and what it has failed to add. It touches no file. */
#pragma once

#include "base/clock.h"
#include "base/runtime/table.h"
#include "worker/catalog/backup_set.h"

/* burp is not asked again at once for what has failed, since a listing can cost it minutes. */
typedef struct {
    backup_key_t key; /* its number is 0 if the failure holds for every backup */
    char *reason;
    nanos_t question_after;   /* when a question may cause another try */
    nanos_t background_after; /* when the worker may try by itself */
    nanos_t pause;            /* that was last set before `background_after` */
} setback_t;

typedef struct {
    bytes_t burp_client; /* stored behind the struct, with a NUL */
    backup_set_t backups;
    int64_t size;        /* of its file */
    backup_set_t wanted; /* by questions that did not wait */
    setback_t *setbacks;
    size_t setback_count;
    nanos_t changed_at; /* when its file was last written */
    nanos_t listed_at;  /* when burp last listed the client; 0 until that is looked at */
} holding_t;

typedef struct {
    zhashx_t *by_name;
    int64_t size;
} holdings_t;

#define HOLDINGS_FOREACH(holding, holdings)                                 \
    for (holding_t *holding = zhashx_first((holdings)->by_name); (holding); \
         (holding) = zhashx_next((holdings)->by_name))

holdings_t *holdings_new(void);
void holdings_destroy(holdings_t **holdings);

holding_t *holdings_find(const holdings_t *holdings, bytes_t burp_client);
holding_t *holdings_add(holdings_t *holdings, bytes_t burp_client); /* unless it is there */
void holdings_remove(holdings_t *holdings, holding_t *holding);

/* The client's file now has these backups, and this size. */
void holdings_set(holdings_t *holdings, holding_t *holding, const backup_set_t *backups,
                  int64_t size);

/* Returns whether the reason is news. `cost` is how long burp worked in vain. */
bool holding_add_setback(holding_t *holding, backup_key_t key, const char *reason, nanos_t cost,
                         nanos_t now);
void holding_drop_setback(holding_t *holding, backup_key_t key);
void holding_drop_setbacks(holding_t *holding);

/* Why the backup is not to be tried now, or NULL. The holding may be NULL. */
const char *holding_refusal(const holding_t *holding, backup_key_t key, bool for_question,
                            nanos_t now);
