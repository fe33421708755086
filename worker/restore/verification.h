/* Has `burp -a v` compare stored files with the checksums that burp took as it read them.
 *
 * That tells a file which changed while it was being read, as a log does, from a damaged one. It
 * also finds an old version that burp has rebuilt wrongly: burp passes over a missing delta in
 * silence. */
#pragma once

#include "worker/restore/burp_run.h"

/* Judges each ITEM_DOUBTED, and with `checks_all` every other file too. `run` has its `check`. */
void verify(burp_run_t run, selection_t *selection, bool checks_all);
