#include "client/cli/command.h"

const command_row_t commands[] = {
    {&command_clients, "Is everything backed up?"},
    {&command_check},
    {&command_top},
    {&command_exporter},

    {&command_events, "What happened?"},
    {&command_report},
    {&command_backups},
    {&command_log},

    {&command_find, "Where is that file, and what changed?"},
    {&command_history},
    {&command_ls},
    {&command_diff},
    {&command_du},

    {&command_get, "Can I have it back?"},
    {&command_cat},

    {&command_doctor, "Setting up and looking inside:"},
    {&command_key_add},
    {&command_key_revoke},
    {&command_key_list},
    {&command_status},
    {&command_query},
};

const size_t command_count = COUNT_OF(commands);
