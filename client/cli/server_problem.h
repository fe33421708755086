/* A server's entry in the broker's status has one `problem`. It is about the children if they have
 * one, and otherwise may be about data_dir, which stops no request from being answered. */
#pragma once

#include "base/runtime/json.h"

/* Why children are missing, or "". */
const char *server_children_problem(const json_t *server);

/* Why a worker can't use its data_dir, or "". */
const char *server_data_problem(const json_t *server);
