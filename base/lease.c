/* A contender first adds a claim, an empty folder that names it, and then looks for other claims.
 * Of two contenders at least one sees the other, so they cannot both win. Lapsed claims are removed
 * by their own names, so taking over can never remove a newer one. */
#include "base/lease.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/context.h"
#include "base/pool.h"
#include "base/random.h"

enum {
    RENEWAL_SECONDS = 10,
    ATTEMPTS = 8,
    LONGEST_PAUSE_MICROSECONDS = 20000,
    LONGEST_WAIT_MICROSECONDS = 1000000
};

struct weir_lease {
    weir_path folder, claim; /* The claim's name is PID.SCOPE.NONCE+GROUP+INDEX@HOST. */
    weir_lease_role role;
    uint64_t scope;
    pthread_t renewer;
    sem_t released;
};

/* A process number means something only in one boot of one host, and in one container. */
static uint64_t process_scope(const char *host) {
    char boot[64];
    struct stat namespace = {0};
    weir_file_peek("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    stat("/proc/self/ns/pid", &namespace);
    return XXH3_64bits_withSeed(boot, strlen(boot), XXH3_64bits(host, strlen(host))) ^
           namespace.st_ino;
}

static bool is_dead(pid_t pid) {
    if (kill(pid, 0) != 0) return errno == ESRCH;
    char status[128]; /* "PID (NAME) STATE ...": it may be dead but not yet waited for. */
    weir_file_peek(weir_path_of("/proc/%d/stat", (int)pid).text, status, sizeof status);
    const char *name_end = strrchr(status, ')');
    return name_end && strncmp(name_end, ") Z", 3) == 0;
}

static bool has_lapsed(const weir_lease *lease, const char *name, time_t age_seconds) {
    char *end = NULL;
    pid_t pid = (pid_t)strtol(name, &end, 10);
    bool is_local = pid > 0 && *end == '.' && strtoull(end + 1, NULL, 16) == lease->scope;
    return age_seconds > WEIR_LEASE_SECONDS || (is_local && is_dead(pid));
}

/* A user may keep other things in a folder that happens to have the lease's name. */
static bool is_claim(const char *name, const struct stat *st) {
    const char *end = name + strspn(name, "0123456789abcdef.+");
    return *end == '@' && memchr(name, '.', end - name) &&
           (S_ISDIR(st->st_mode) || st->st_size == 0);
}

/* Its holder is fenced off once this succeeds. Format 1's claims were files. */
static weir_status revoke_claim(const weir_lease *lease, const char *name, weir_error *err) {
    weir_path claim = weir_path_of("%s/%s", lease->folder.text, name);
    if (rmdir(claim.text) == 0 || errno == ENOENT) return WEIR_OK;
    return errno == ENOTDIR ? weir_file_remove(claim.text, err)
                            : weir_fail_errno(err, "cannot remove %s", claim.text);
}

static bool is_in_group(const weir_lease *lease, const char *name) {
    char *end = strchr(name, '+');
    return end && lease->role.group != 0 && strtoull(end + 1, &end, 16) == lease->role.group &&
           *end == '+' && strtol(end + 1, NULL, 10) != lease->role.index;
}

/* Ages are measured against our own claim, so on the file server's clock and not on this node's. */
static weir_status wait_for_others(const weir_lease *lease, const char *subject, bool spares_group,
                                   weir_error *err) {
    struct stat ours, theirs;
    DIR *folder = stat(lease->claim.text, &ours) == 0 ? opendir(lease->folder.text) : NULL;
    if (!folder) return weir_fail_errno(err, "cannot read %s", lease->folder.text);
    weir_status status = WEIR_OK;
    for (struct dirent *entry; status == WEIR_OK && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (strcmp(name, basename(lease->claim.text)) == 0 ||
            fstatat(dirfd(folder), name, &theirs, 0) != 0 || !is_claim(name, &theirs))
            continue;
        if (has_lapsed(lease, name, ours.st_mtime - theirs.st_mtime))
            status = revoke_claim(lease, name, err);
        else if (!spares_group || !is_in_group(lease, name))
            status = weir_fail(err, WEIR_ERR_EXISTS,
                               "%s is being written by process %ld on %s; wait for it or choose "
                               "another -o (if that process has died, try again in %d s)",
                               subject, strtol(name, NULL, 10), strchr(name, '@') + 1,
                               WEIR_LEASE_SECONDS);
    }
    closedir(folder);
    return status;
}

static void withdraw(const weir_lease *lease) {
    rmdir(lease->claim.text);
    rmdir(lease->folder.text); /* Fails, rightly, while another claim is in it. */
}

static bool make_folder(const weir_path *path) {
    return mkdir(path->text, 0777) == 0 || errno == EEXIST;
}

static weir_status contend(const weir_lease *lease, const char *subject, weir_error *err) {
    bool claimed = false;
    /* Another contender that withdraws may remove the folder between the two calls. */
    for (int tries = 0; !claimed && tries < ATTEMPTS; tries++)
        claimed = make_folder(&lease->folder) && make_folder(&lease->claim);
    weir_status status =
        claimed ? wait_for_others(lease, subject, true, err)
                : weir_fail_errno(err, "cannot write %s by way of %s", subject, lease->folder.text);
    if (status != WEIR_OK) withdraw(lease);
    return status;
}

static void *renew(void *argument) {
    weir_lease *lease = argument;
    for (struct timespec due;;) {
        clock_gettime(CLOCK_REALTIME, &due);
        due.tv_sec += RENEWAL_SECONDS;
        if (sem_timedwait(&lease->released, &due) == 0) return NULL;
        utimensat(AT_FDCWD, lease->claim.text, NULL, 0);
    }
}

static uint64_t draw_nonce(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return weir_random_at((uint64_t)now.tv_nsec, (uint64_t)gettid());
}

/* Contenders that start together may all withdraw, so each tries again after a random pause. */
static weir_status win(weir_lease *lease, const char *subject, weir_error *err) {
    char host[HOST_NAME_MAX + 1] = {0};
    gethostname(host, sizeof host - 1);
    uint64_t nonce = draw_nonce();
    lease->scope = process_scope(host);
    lease->claim = weir_path_of("%s/%d.%" PRIx64 ".%" PRIx64 "+%" PRIx64 "+%d@%s",
                                lease->folder.text, (int)getpid(), lease->scope, nonce,
                                lease->role.group, lease->role.index, host);
    weir_status status = contend(lease, subject, err);
    for (int attempt = 1; status != WEIR_OK && attempt < ATTEMPTS; attempt++) {
        usleep((useconds_t)(weir_random_at(nonce, attempt) % LONGEST_PAUSE_MICROSECONDS));
        status = contend(lease, subject, err);
    }
    return status;
}

weir_status weir_lease_take(weir_lease **lease, const char *path, const char *subject,
                            weir_lease_role role, weir_error *err) {
    struct stat st; /* A route through a link would not lead back. */
    *lease = NULL;
    if (lstat(path, &st) == 0 && !S_ISDIR(st.st_mode))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s is in the way: weir needs that name while it writes %s; move it, or "
                         "choose another -o",
                         path, subject);
    weir_lease *made = *lease = malloc(sizeof *made);
    if (!made) return weir_fail_memory(err);
    *made = (weir_lease){.folder = weir_path_of("%s", path), .role = role};
    sem_init(&made->released, 0, 0);
    weir_status status = win(made, subject, err);
    if (status == WEIR_OK) status = weir_thread_start(&made->renewer, renew, made, err);
    if (status != WEIR_OK) {
        withdraw(made);
        free(made);
        *lease = NULL;
    }
    return status;
}

/* The pauses grow, so that a crowd thins out until one of it can win. */
weir_status weir_lease_await(weir_lease **lease, const char *path, const char *subject,
                             const weir_context *context, weir_error *err) {
    weir_progress progress = {.stage = "wait", .unit = "tries"};
    for (uint64_t longest = LONGEST_PAUSE_MICROSECONDS;;
         longest = WEIR_MIN(2 * longest, LONGEST_WAIT_MICROSECONDS)) {
        weir_status status = weir_lease_take(lease, path, subject, (weir_lease_role){0}, err);
        if (status != WEIR_ERR_EXISTS) return status;
        progress.done++;
        WEIR_TRY(weir_progress_report(context, progress, err));
        usleep((useconds_t)(draw_nonce() % longest));
    }
}

weir_path weir_lease_route(const weir_lease *lease) {
    if (!lease) return weir_path_of(".");
    return weir_path_of("%s/%s/../..", basename(lease->folder.text), basename(lease->claim.text));
}

bool weir_lease_is_shared(const weir_lease *lease) {
    weir_error unused;
    return wait_for_others(lease, "", false, &unused) != WEIR_OK;
}

bool weir_lease_is_held(const weir_lease *lease) {
    return utimensat(AT_FDCWD, lease->claim.text, NULL, 0) == 0 ||
           weir_path_exists(lease->claim.text);
}

void weir_lease_release(weir_lease *lease) {
    if (!lease) return;
    sem_post(&lease->released);
    pthread_join(lease->renewer, NULL);
    withdraw(lease);
    free(lease);
}
