/* Child processes. Each leads a process group of its own and dies with its parent. */
#pragma once

#include <sys/types.h>

#include "base/clock.h"
#include "base/macros.h"
#include "base/problem.h"

enum { PROCESS_FDS_MAX = 7 };

typedef struct {
    const char *const *argv;  /* argv[0] is a path; ends with NULL */
    const char *preload;      /* LD_PRELOAD for the child, or NULL */
    int fds[PROCESS_FDS_MAX]; /* fds[n] becomes the child's descriptor n; it gets no others */
    int fd_count;
    char **variables;     /* NAME=VALUE, in place of this process's own; ends with NULL. Or NULL */
    bool dies_of_sigpipe; /* as the programs in a shell's pipeline expect */
} process_plan_t;

/* The child's id, or -1. */
MUST_CHECK pid_t process_start(const process_plan_t *plan, problem_t *problem);

/* Kills the child and whatever it started. It must not have been reaped yet. */
void process_kill(pid_t pid);

/* Reaps the child if it has ended. `status`, which may be NULL, is then as waitpid gives it. */
MUST_CHECK bool process_reap(pid_t pid, int *status);

/* As process_reap, but blocks. False if the child had to be killed, once `timeout` ran out. */
bool process_await(pid_t pid, nanos_t timeout, int *status);

/* The path of a program that is installed beside this one. */
MUST_CHECK char *process_sibling(const char *name);
