/* What C11 and <sys/queue.h> leave out. */
#pragma once

#include <sys/param.h> /* MIN, MAX */
#include <sys/queue.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* As TAILQ_FOREACH, but declares `item`, which the body may remove. */
#undef TAILQ_FOREACH_SAFE /* that of the BSDs, which systems with musl borrow */
#define TAILQ_FOREACH_SAFE(item, head, field)                                 \
    for (__typeof__(TAILQ_FIRST(head)) item = TAILQ_FIRST(head), item##_next; \
         (item) && (item##_next = TAILQ_NEXT(item, field), 1); (item) = item##_next)
