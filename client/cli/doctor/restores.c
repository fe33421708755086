#include "client/cli/doctor/restores.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/runtime/alloc.h"
#include "base/runtime/human.h"
#include "base/runtime/process.h"
#include "client/cli/doctor/files.h"
#include "conf/burp_conf.h"
#include "conf/restore_command.h"

#define PROBE_TIMEOUT SECONDS(10)

/* Asks for a backup that can't exist. burp's server checks the permission first, and writes no
 * file. */
static void probe(doctor_t *doctor)
{
    const settings_t *settings = doctor->settings;
    const char *argv[] = {settings->burp.burpbin,
                          "-c",
                          settings->burp.bconfcli,
                          "-v",
                          "-a",
                          "r",
                          "-b",
                          "2147483647",
                          "-d",
                          "/dev",
                          "-o",
                          "server_can_restore=0",
                          "-o",
                          "restore_script=/bin/true",
                          NULL};
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC), log = file_in_memory(bytes_of(""));
    problem_t problem;
    pid_t pid =
        process_start(&(process_plan_t){argv, .fds = {null, log, log}, .fd_count = 3}, &problem);
    if (pid > 0 && process_await(pid, PROBE_TIMEOUT, NULL))
        problem_set(&problem, "`burp -a r` fails. Run it by hand, with -v");
    else if (pid > 0)
        problem_set(&problem, "`burp -a r` gets no answer from burp's server");
    char output[16 << 10];
    ssize_t size = pread(log, output, sizeof output, 0);
    const restore_refusal_t *refusal =
        restore_find_refusal((bytes_t){output, (size_t)MAX(size, 0)});
    if (refusal && refusal->status == STATUS_NOT_FOUND)
        doctor_say(doctor, VERDICT_OK, "restore",
                   "burp's server lets the worker's own client restore");
    else
        doctor_say(doctor,
                   refusal && refusal->status == STATUS_BUSY ? VERDICT_WARNING : VERDICT_PROBLEM,
                   "restore", "%s", refusal ? refusal->cause : problem.text);
    close(null);
    close(log);
}

static void check_space(doctor_t *doctor)
{
    char *directory = settings_data_dir(doctor->settings),
         *nearest = doctor_nearest_existing(directory);
    int64_t wanted = doctor->settings->worker.max_restore_size;
    struct statvfs disk;
    if (statvfs(nearest, &disk) == 0 && disk.f_bavail * disk.f_frsize < (uint64_t)wanted)
        doctor_say(doctor, VERDICT_WARNING, "restore",
                   "max_restore_size is %s, but the disk of %s has only %s free. Larger restores "
                   "will be refused",
                   human_size(wanted).text, directory,
                   human_size((int64_t)(disk.f_bavail * disk.f_frsize)).text);
    free(nearest);
    free(directory);
}

void doctor_check_restores(doctor_t *doctor)
{
    probe(doctor);
    check_space(doctor);
    char *password =
        burp_conf_get(doctor->settings->burp.bconfcli, "encryption_password", &(problem_t){0});
    if (password && *password)
        doctor_say(doctor, VERDICT_WARNING, "restore",
                   "bconfcli has an encryption_password, so a key that may restore needs none for "
                   "the backups that use it");
    free(password);
}
