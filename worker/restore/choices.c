#include "worker/restore/choices.h"

#include <sodium.h>

#include "base/runtime/alloc.h"

enum { CHOICES_MAX = 256 };

#define LIFETIME SECONDS(60)

typedef struct choice {
    choices_t *choices;
    ticket_t ticket;
    selection_t *selection;
    alarm_t expiry;
    TAILQ_ENTRY(choice) in_choices;
} choice_t;

struct choices {
    context_t *context;
    TAILQ_HEAD(, choice) all;
    size_t count, memory;
};

static selection_t *remove_choice(choice_t *choice)
{
    choices_t *choices = choice->choices;
    selection_t *selection = choice->selection;
    timers_cancel(choices->context->timers, &choice->expiry);
    TAILQ_REMOVE(&choices->all, choice, in_choices);
    choices->count--;
    choices->memory -= selection->memory;
    free(choice);
    return selection;
}

static void expire(void *choice, nanos_t now)
{
    selection_t *selection = remove_choice(choice);
    selection_destroy(&selection);
}

choices_t *choices_new(context_t *context)
{
    choices_t *choices = NEW(choices_t);
    choices->context = context;
    TAILQ_INIT(&choices->all);
    return choices;
}

void choices_destroy(choices_t **choices)
{
    TAILQ_FOREACH_SAFE(choice, &(*choices)->all, in_choices)
        expire(choice, 0);
    free(*choices);
    *choices = NULL;
}

bool choices_put(choices_t *choices, selection_t *selection, ticket_t *ticket, nanos_t now)
{
    size_t most = (size_t)choices->context->settings->worker.max_held / 8;
    if (choices->count == CHOICES_MAX || choices->memory + selection->memory > most) {
        selection_destroy(&selection);
        return false;
    }
    unsigned char secret[sizeof ticket->text / 2];
    randombytes_buf(secret, sizeof secret);
    sodium_bin2hex(ticket->text, sizeof ticket->text, secret, sizeof secret);
    choice_t *choice = NEW(choice_t);
    *choice = (choice_t){choices, *ticket, selection, {expire, choice}};
    timers_set(choices->context->timers, &choice->expiry, now + LIFETIME);
    TAILQ_INSERT_TAIL(&choices->all, choice, in_choices);
    choices->count++;
    choices->memory += selection->memory;
    return true;
}

selection_t *choices_take(choices_t *choices, bytes_t ticket)
{
    choice_t *choice;
    TAILQ_FOREACH(choice, &choices->all, in_choices)
        if (bytes_are(ticket, choice->ticket.text))
            return remove_choice(choice);
    return NULL;
}
