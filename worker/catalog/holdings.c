#include "worker/catalog/holdings.h"

#include "base/runtime/alloc.h"

/* Failures take at most about a tenth of the time of one of burp's processes. */
enum { COST_FACTOR = 10 };

#define QUESTION_PAUSE SECONDS(2)
#define FIRST_PAUSE SECONDS(60)
#define LONGEST_PAUSE SECONDS(24 * 3600)

holdings_t *holdings_new(void)
{
    holdings_t *holdings = NEW(holdings_t);
    holdings->by_name = table_by_bytes();
    return holdings;
}

static void free_holding(holding_t *holding)
{
    backup_set_clear(&holding->backups);
    backup_set_clear(&holding->wanted);
    holding_drop_setbacks(holding);
    free(holding->setbacks);
    free(holding);
}

void holdings_destroy(holdings_t **holdings)
{
    if (!*holdings)
        return;
    HOLDINGS_FOREACH(holding, *holdings)
        free_holding(holding);
    zhashx_destroy(&(*holdings)->by_name);
    free(*holdings);
    *holdings = NULL;
}

holding_t *holdings_find(const holdings_t *holdings, bytes_t burp_client)
{
    return zhashx_lookup(holdings->by_name, &burp_client);
}

holding_t *holdings_add(holdings_t *holdings, bytes_t burp_client)
{
    holding_t *holding = holdings_find(holdings, burp_client);
    if (!holding) {
        holding = must(calloc(1, sizeof *holding + burp_client.size + 1));
        holding->burp_client = bytes_store(&(char *){(char *)(holding + 1)}, burp_client);
        zhashx_insert(holdings->by_name, &holding->burp_client, holding);
    }
    return holding;
}

void holdings_remove(holdings_t *holdings, holding_t *holding)
{
    holdings->size -= holding->size;
    zhashx_delete(holdings->by_name, &holding->burp_client);
    free_holding(holding);
}

void holdings_set(holdings_t *holdings, holding_t *holding, const backup_set_t *backups,
                  int64_t size)
{
    backup_set_clear(&holding->backups);
    holding->backups = backup_set_copy(backups);
    holdings->size += size - holding->size;
    holding->size = size;
}

static setback_t *find_setback(const holding_t *holding, backup_key_t key)
{
    for (size_t i = 0; i < holding->setback_count; i++)
        if (backup_key_equal(holding->setbacks[i].key, key))
            return &holding->setbacks[i];
    return NULL;
}

bool holding_add_setback(holding_t *holding, backup_key_t key, const char *reason, nanos_t cost,
                         nanos_t now)
{
    setback_t *setback = find_setback(holding, key);
    if (!setback) {
        holding->setbacks = must_grow(holding->setbacks, holding->setback_count, sizeof *setback);
        setback = &holding->setbacks[holding->setback_count++];
        *setback = (setback_t){0};
    }
    bool is_news = !setback->reason || strcmp(setback->reason, reason) != 0;
    nanos_t least = MAX(COST_FACTOR * cost, QUESTION_PAUSE);
    nanos_t pause = MAX(MIN(MAX(2 * setback->pause, FIRST_PAUSE), LONGEST_PAUSE), least);
    free(setback->reason);
    *setback = (setback_t){key, must_format("%s", reason), now + least, now + pause, pause};
    return is_news;
}

void holding_drop_setback(holding_t *holding, backup_key_t key)
{
    setback_t *setback = find_setback(holding, key);
    if (setback) {
        free(setback->reason);
        *setback = holding->setbacks[--holding->setback_count];
    }
}

void holding_drop_setbacks(holding_t *holding)
{
    while (holding->setback_count)
        free(holding->setbacks[--holding->setback_count].reason);
}

const char *holding_refusal(const holding_t *holding, backup_key_t key, bool for_question,
                            nanos_t now)
{
    for (size_t i = 0; holding && i < holding->setback_count; i++) {
        const setback_t *setback = &holding->setbacks[i];
        if ((!setback->key.number || backup_key_equal(setback->key, key)) &&
            now < (for_question ? setback->question_after : setback->background_after))
            return setback->reason;
    }
    return NULL;
}
