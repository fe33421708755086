/* Turns what burp prints when a monitor can't start into advice, since burp's own words rarely name
 * the setting behind them. */
#pragma once

#include "base/problem.h"

#define ADVICE_FAILING_OVER "Failing over"

/* Whether the words may mean that the server has reached max_status_children. */
bool advice_means_no_slot(const char *words);

/* `admitted` is how many of the pool's `wanted` children the server has let in. */
problem_t advice_on_refusal(const char *words, size_t admitted, size_t wanted);
