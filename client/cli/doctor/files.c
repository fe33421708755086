#include "client/cli/doctor/files.h"

#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "conf/burp_conf.h"
#include "conf/state_dir.h"

enum { LEAST_FREE_BYTES = 1 << 20 };

/* `wanted` is as for access(2), and `type` is S_IFREG or S_IFDIR. */
static bool is_usable(const char *path, int wanted, mode_t type, problem_t *problem)
{
    struct stat status;
    if (stat(path, &status) == 0 && (status.st_mode & S_IFMT) != type)
        return FAIL(problem, "%s is not a %s. Correct the path", path,
                    type == S_IFDIR ? "directory" : "file");
    if (access(path, wanted) == 0)
        return true;
    bool refused = errno == EACCES || errno == EROFS;
    file_explain(problem, wanted & W_OK ? "write to" : wanted & X_OK ? "run" : "read", path);
    return FAIL(problem, "%s. %s", problem->text,
                refused ? "Give that user access to it and to its directory, with chown or chmod"
                        : "Correct the path");
}

static bool is_public(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && (status.st_mode & S_IROTH);
}

bool doctor_check_file(doctor_t *doctor, const char *check, const char *path, bool secret)
{
    problem_t problem;
    if (!is_usable(path, R_OK, S_IFREG, &problem))
        return doctor_say(doctor, VERDICT_PROBLEM, check, "%s", problem.text);
    if (secret && is_public(path))
        return doctor_say(doctor, VERDICT_WARNING, check,
                          "%s holds a secret, and its mode lets all users read it. Use chmod o-r",
                          path);
    return doctor_say(doctor, VERDICT_OK, check, "%s", path);
}

static bool check_certificate(doctor_t *doctor, const char *name)
{
    problem_t problem;
    char *path = burp_conf_get(doctor->settings->burp.bconfcli, name, &problem);
    if (!path)
        return doctor_say(doctor, VERDICT_PROBLEM, name, "%s", problem.text);
    bool good = true;
    /* A child would enrol with the server, and leave new files here. */
    if (*path && access(path, F_OK) != 0 && errno == ENOENT)
        good = doctor_say(doctor, VERDICT_PROBLEM, name,
                          "%s does not exist. Correct it in bconfcli's file, or have burp make it "
                          "with: burp -c %s -a l",
                          path, doctor->settings->burp.bconfcli);
    else if (*path)
        good = doctor_check_file(doctor, name, path, strcmp(name, "ssl_key") == 0);
    free(path);
    return good;
}

static void check_failover(doctor_t *doctor, const char *path)
{
    char *standby = burp_conf_get(path, "server_failover", &(problem_t){0});
    if (standby && *standby)
        doctor_say(doctor, VERDICT_WARNING, "failover",
                   "%s has server_failover = %s, which the worker does not follow. To watch that "
                   "server too, run another worker under another server name",
                   path, standby);
    free(standby);
}

static bool check_bconfcli(doctor_t *doctor, const char *path)
{
    static const char *const certificates[] = {"ssl_cert_ca", "ssl_cert", "ssl_key"};
    problem_t problem;
    char *mode =
        is_usable(path, R_OK, S_IFREG, &problem) ? burp_conf_get(path, "mode", &problem) : NULL;
    if (!mode)
        return doctor_say(doctor, VERDICT_PROBLEM, "bconfcli", "%s", problem.text);
    bool good = strcmp(mode, "server") != 0;
    if (good) {
        doctor_check_file(doctor, "bconfcli", path, true);
        for (size_t i = 0; i < COUNT_OF(certificates); i++)
            good &= check_certificate(doctor, certificates[i]);
        check_failover(doctor, path);
    } else {
        doctor_say(doctor, VERDICT_PROBLEM, "bconfcli",
                   "%s is a burp server's configuration, and a client's is needed. Set bconfcli "
                   "to a file with mode = client, such as /etc/burp/burp.conf",
                   path);
    }
    free(mode);
    return good;
}

bool doctor_check_burp_files(doctor_t *doctor)
{
    const char *burpbin = doctor->settings->burp.burpbin;
    problem_t problem;
    bool runs = is_usable(burpbin, X_OK, S_IFREG, &problem);
    doctor_say(doctor, runs ? VERDICT_OK : VERDICT_PROBLEM, "burpbin", "%s",
               runs ? burpbin : problem.text);
    return check_bconfcli(doctor, doctor->settings->burp.bconfcli) && runs;
}

void doctor_check_state_dir(doctor_t *doctor)
{
    static const char *const names[] = {STATE_DIR_BROKER_KEY, STATE_DIR_KEYRING, STATE_DIR_ADMIN};
    const char *directory = doctor->settings->broker.state_dir;
    problem_t problem;
    if (access(directory, F_OK) != 0 && errno == ENOENT) {
        char *parent = must_copy(bytes_of(directory));
        if (access(dirname(parent), W_OK | X_OK) == 0) {
            doctor_say(doctor, VERDICT_OK, "state_dir", "the broker will make %s", directory);
        } else {
            file_explain(&problem, "make", directory);
            doctor_say(doctor, VERDICT_PROBLEM, "state_dir",
                       "%s. Make it, and give it to the service's user", problem.text);
        }
        free(parent);
        return;
    }
    bool usable = is_usable(directory, R_OK | W_OK | X_OK, S_IFDIR, &problem);
    doctor_say(doctor, usable ? VERDICT_OK : VERDICT_PROBLEM, "state_dir", "%s",
               usable ? directory : problem.text);
    for (size_t i = 0; usable && i < COUNT_OF(names); i++) {
        char *path = must_format("%s/%s", directory, names[i]);
        if (access(path, F_OK) == 0)
            doctor_check_file(doctor, "state_dir", path, strcmp(names[i], STATE_DIR_KEYRING) != 0);
        free(path);
    }
}

/* `path` if it exists, or else the nearest of its parents that does. Free it. */
char *doctor_nearest_existing(const char *path)
{
    char *nearest = must_copy(bytes_of(path));
    while (access(nearest, F_OK) != 0 && errno == ENOENT && strcmp(nearest, ".") != 0) {
        char *parent = must_copy(bytes_of(dirname(nearest)));
        free(nearest);
        nearest = parent;
    }
    return nearest;
}

static bool has_room(const char *path, problem_t *problem)
{
    struct statvfs disk;
    if (statvfs(path, &disk) != 0)
        return true;
    uint64_t free_bytes = (uint64_t)(geteuid() ? disk.f_bavail : disk.f_bfree) * disk.f_frsize;
    return free_bytes >= LEAST_FREE_BYTES || !disk.f_blocks ||
           FAIL(problem, "the disk of %s is full. Make room, or move data_dir", path);
}

void doctor_check_data_dir(doctor_t *doctor)
{
    char *directory = settings_data_dir(doctor->settings),
         *nearest = doctor_nearest_existing(directory);
    bool exists = strcmp(directory, nearest) == 0;
    problem_t problem;
    if (!is_usable(nearest, W_OK | X_OK, S_IFDIR, &problem) || !has_room(nearest, &problem))
        doctor_say(doctor, VERDICT_PROBLEM, "data_dir",
                   "the worker could not %s %s, so a restart would forget failed backups: %s",
                   exists ? "use" : "make", directory, problem.text);
    else
        doctor_say(doctor, VERDICT_OK, "data_dir", "%s%s", exists ? "" : "the worker will make ",
                   directory);
    free(nearest);
    free(directory);
}
