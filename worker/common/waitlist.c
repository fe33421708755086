#include "worker/common/waitlist.h"

void waitlist_join(waitlist_t *list, wakeup_t *wakeup)
{
    wakeup->list = list;
    TAILQ_INSERT_TAIL(list, wakeup, in_list);
}

void waitlist_leave(wakeup_t *wakeup)
{
    if (wakeup->list)
        TAILQ_REMOVE(wakeup->list, wakeup, in_list);
    wakeup->list = NULL;
}

void waitlist_wake(waitlist_t *list, status_t status, const char *text, nanos_t now)
{
    waitlist_t woken = TAILQ_HEAD_INITIALIZER(woken);
    for (wakeup_t *wakeup; (wakeup = TAILQ_FIRST(list));) {
        waitlist_leave(wakeup);
        waitlist_join(&woken, wakeup);
    }
    for (wakeup_t *wakeup; (wakeup = TAILQ_FIRST(&woken));) {
        waitlist_leave(wakeup);
        wakeup->wake(wakeup->arg, status, text, now);
    }
}
