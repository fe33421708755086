/* The command that gets a file back, as a line that may be pasted into any POSIX shell. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* The line is printable, whatever the names hold. A directory comes back with its contents. */
void restore_command_write(FILE *out, const char *client, uint32_t backup, const char *path,
                           bool is_directory);
