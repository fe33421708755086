/* The worker's restores. They take turns, in the order in which they came.
 *
 * A turn lasts while burp works, since that takes a slot that a backup may need. Sending the
 * archive takes no turn, so a slow reader holds up no other restore. */
#pragma once

#include "worker/restore/choices.h"
#include "worker/restore/restore.h"

typedef struct restorer restorer_t;

/* It also removes the files that a worker which crashed has left. */
restorer_t *restorer_new(restore_sources_t sources);

/* Every restore must have been released. */
void restorer_destroy(restorer_t **restorer);

/* Hands out turns. Call it before the scheduler hands out attempts. */
void restorer_dispatch(restorer_t *restorer, nanos_t now);

/* Whether a restore may be asked for now. */
MUST_CHECK status_t restorer_check(const restorer_t *restorer, problem_t *problem);

/* As restore_new. The caller must release the restore. */
restore_t *restorer_add(restorer_t *restorer, const restore_spec_t *spec);

choices_t *restorer_choices(const restorer_t *restorer);
