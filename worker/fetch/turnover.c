#include "worker/fetch/turnover.h"

#include "base/runtime/alloc.h"
#include "base/runtime/table.h"
#include "worker/fetch/rows.h"

typedef struct {
    bytes_t name;
    nanos_t at;
    char text[];
} move_t;

/* Adds the clients that `json` has and `other` lacks, and returns whether there are any. */
static bool add_beyond(difference_t *difference, const json_t *json, const json_t *other)
{
    zhashx_t *by_name = rows_by_name(other);
    size_t before = difference->count;
    JSON_FOREACH(row, json_get(json, "clients")) {
        bytes_t name = row_name(row);
        if (zhashx_lookup(by_name, &name))
            continue;
        difference->names = must_grow(difference->names, difference->count, sizeof name);
        difference->names[difference->count++] = name;
    }
    zhashx_destroy(&by_name);
    return difference->count > before;
}

difference_t difference_between(const json_t *former, const json_t *json)
{
    const json_t *old = json_first(json_get(former, "clients")),
                 *row = json_first(json_get(json, "clients"));
    difference_t difference = {.gained = !former && row}; /* a first list names none */
    while (old && row && bytes_equal(row_name(old), row_name(row))) {
        old = old->next;
        row = row->next;
    }
    if (former && (old || row)) {
        difference.gained = add_beyond(&difference, json, former);
        difference.lost = add_beyond(&difference, former, json);
    }
    return difference;
}

static void destroy_move(void **move)
{
    free(*move);
}

turnover_t turnover_new(void)
{
    turnover_t turnover = {.moves = table_by_bytes()};
    zhashx_set_destructor(turnover.moves, destroy_move);
    return turnover;
}

void turnover_destroy(turnover_t *turnover)
{
    zhashx_destroy(&turnover->moves);
}

void turnover_add(turnover_t *turnover, const difference_t *difference, nanos_t now)
{
    turnover->gained_at = difference->gained ? now : turnover->gained_at;
    turnover->lost_at = difference->lost ? now : turnover->lost_at;
    for (size_t i = 0; i < difference->count; i++) {
        bytes_t name = difference->names[i];
        move_t *move = zhashx_lookup(turnover->moves, &name);
        if (!move) {
            move = must(malloc(sizeof *move + name.size));
            move->name = (bytes_t){memcpy(move->text, name.data, name.size), name.size};
            zhashx_insert(turnover->moves, &move->name, move);
        }
        move->at = now;
    }
}

nanos_t turnover_last(const turnover_t *turnover)
{
    return MAX(turnover->gained_at, turnover->lost_at);
}

void turnover_forget(turnover_t *turnover, nanos_t moment)
{
    if (turnover_last(turnover) < moment)
        zhashx_purge(turnover->moves);
}

nanos_t turnover_moved_at(const turnover_t *turnover, bytes_t name)
{
    const move_t *move = zhashx_lookup(turnover->moves, &name);
    return move ? move->at : 0;
}
