#include "client/cli/server_problem.h"

#include <string.h>

static bool is_about_data(const json_t *server)
{
    return json_integer(server, "data_unsaved") && strstr(json_text(server, "problem"), "data_dir");
}

const char *server_children_problem(const json_t *server)
{
    return is_about_data(server) ? "" : json_text(server, "problem");
}

const char *server_data_problem(const json_t *server)
{
    if (is_about_data(server))
        return json_text(server, "problem");
    return json_integer(server, "data_unsaved")
               ? "a worker cannot use its data_dir, so a restart would forget failed backups. "
                 "Its log says why"
               : "";
}
