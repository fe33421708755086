/* The lines of a log, as they were before burp cut them into pieces for its reply. */
#pragma once

#include "client/cli/scan.h"

/* Calls `fn` for each line, given burp's array of pieces. */
void log_lines_scan(bytes_t list, string_fn *fn, void *arg);
