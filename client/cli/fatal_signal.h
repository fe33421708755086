/* Tidies up when a signal ends the command. */
#pragma once

/* `tidy` runs in a signal handler. Adding it again does nothing. */
void fatal_signal_add(void (*tidy)(void));
