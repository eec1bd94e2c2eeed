/* The C library's calls, replaced for weir and for every library that it uses, so that each asks
 * fault_judge first. The standard streams are spared, since the test reads them. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/faults/fault.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr) */

#ifdef SANITIZER_ALLOCATES
#define REAL(name) __interceptor_##name
#else
#define REAL(name) __libc_##name
#endif
void *REAL(malloc)(size_t bytes);
void *REAL(calloc)(size_t count, size_t bytes);
void *REAL(realloc)(void *old, size_t bytes);
void *REAL(memalign)(size_t alignment, size_t bytes);

static bool fails(call_kind kind) { return fault_judge(kind) == VERDICT_FAIL; }

void *malloc(size_t bytes) { return fails(CALL_ALLOCATE) ? NULL : REAL(malloc)(bytes); }

void *calloc(size_t count, size_t bytes) {
    return fails(CALL_ALLOCATE) ? NULL : REAL(calloc)(count, bytes);
}

void *realloc(void *old, size_t bytes) {
    return fails(CALL_ALLOCATE) ? NULL : REAL(realloc)(old, bytes);
}

void *aligned_alloc(size_t alignment, size_t bytes) {
    return fails(CALL_ALLOCATE) ? NULL : REAL(memalign)(alignment, bytes);
}

int posix_memalign(void **made, size_t alignment, size_t bytes) {
    *made = aligned_alloc(alignment, bytes);
    return *made ? 0 : ENOMEM;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                   void *argument) {
    __typeof__(pthread_create) *real = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_create");
    return fails(CALL_ALLOCATE) ? EAGAIN : real(thread, attributes, body, argument);
}

#ifdef SANITIZER_ALLOCATES
/* The sanitizer calls this as each thread starts, and dies if its allocation is refused. */
int pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes) {
    fault_spared = true;
    __typeof__(pthread_getattr_np) *real = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_getattr_np");
    int error = real(thread, attributes);
    fault_spared = false;
    return error;
}
#endif

void *mmap(void *at, size_t bytes, int protection, int flags, int fd, off_t offset) {
    if (fails(CALL_ALLOCATE)) return MAP_FAILED;
    void *mapped = (void *)syscall(SYS_mmap, at, bytes, protection, flags, fd, offset);
    if (fd >= 0 && fault_judge(CALL_MAP) == VERDICT_CUT) {
        char path[32];
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (truncate(path, offset + (off_t)bytes / 2) != 0) abort();
    }
    return mapped;
}

ssize_t read(int fd, void *into, size_t bytes) {
    return fails(CALL_READ) ? -1 : syscall(SYS_read, fd, into, bytes);
}

ssize_t pread(int fd, void *into, size_t bytes, off_t offset) {
    return fails(CALL_READ) ? -1 : syscall(SYS_pread64, fd, into, bytes, offset);
}

/* How many of the bytes get written, or -1. */
static ssize_t allowed_bytes(int fd, size_t bytes) {
    verdict given = fd > STDERR_FILENO ? fault_judge(CALL_WRITE) : VERDICT_PASS;
    if (given == VERDICT_FAIL) return -1;
    return (ssize_t)(given == VERDICT_TEAR ? (bytes + 1) / 2 : bytes);
}

ssize_t write(int fd, const void *from, size_t bytes) {
    ssize_t allowed = allowed_bytes(fd, bytes);
    return allowed < 0 ? -1 : syscall(SYS_write, fd, from, allowed);
}

ssize_t pwrite(int fd, const void *from, size_t bytes, off_t offset) {
    ssize_t allowed = allowed_bytes(fd, bytes);
    return allowed < 0 ? -1 : syscall(SYS_pwrite64, fd, from, allowed, offset);
}

int open(const char *path, int flags, ...) {
    va_list args;
    va_start(args, flags);
    bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = creates ? va_arg(args, mode_t) : 0;
    va_end(args);
    return creates && fails(CALL_CREATE) ? -1 : openat(AT_FDCWD, path, flags, mode);
}

ssize_t pread64(int, void *, size_t, off64_t) __attribute__((alias("pread")));
ssize_t pwrite64(int, const void *, size_t, off64_t) __attribute__((alias("pwrite")));
int open64(const char *, int, ...) __attribute__((alias("open")));

int close(int fd) {
    bool written = (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
    int result = (int)syscall(SYS_close, fd);
    return written && fails(CALL_CLOSE) ? -1 : result;
}

/* The machine stays up, so nothing need reach the disk. */
int fsync(int fd) { return fails(CALL_SYNC) || fcntl(fd, F_GETFD) < 0 ? -1 : 0; }

int mkdir(const char *path, mode_t mode) {
    return access(path, F_OK) != 0 && fails(CALL_CREATE) ? -1 : mkdirat(AT_FDCWD, path, mode);
}

int renameat2(int from_fd, const char *from, int to_fd, const char *to, unsigned flags) {
    if (flags && getenv("LACKS_EXCHANGE")) return errno = EINVAL, -1;
    return fails(CALL_RENAME) ? -1 : (int)syscall(SYS_renameat2, from_fd, from, to_fd, to, flags);
}

int rename(const char *from, const char *to) { return renameat2(AT_FDCWD, from, AT_FDCWD, to, 0); }

int unlinkat(int fd, const char *name, int flags) {
    return fails(CALL_REMOVE) ? -1 : (int)syscall(SYS_unlinkat, fd, name, flags);
}

int unlink(const char *path) { return unlinkat(AT_FDCWD, path, 0); }
int rmdir(const char *path) { return unlinkat(AT_FDCWD, path, AT_REMOVEDIR); }

/* glibc's own streams call the kernel directly, so these go through the calls above. */
static int fd_of(void *cookie) { return (int)(long)cookie; }
static int close_stream(void *cookie) { return close(fd_of(cookie)); }

static ssize_t read_stream(void *cookie, char *into, size_t bytes) {
    return read(fd_of(cookie), into, bytes);
}

static ssize_t write_stream(void *cookie, const char *from, size_t bytes) {
    size_t done = 0;
    for (ssize_t step = 0; done < bytes; done += step)
        if ((step = write(fd_of(cookie), from + done, bytes - done)) < 0) break;
    return (ssize_t)done;
}

static int seek_stream(void *cookie, off64_t *offset, int whence) {
    *offset = lseek(fd_of(cookie), *offset, whence);
    return *offset < 0 ? -1 : 0;
}

FILE *fdopen(int fd, const char *mode) {
    cookie_io_functions_t calls = {read_stream, write_stream, seek_stream, close_stream};
    FILE *stream = fopencookie((void *)(long)fd, mode, calls);
    if (stream) stream->_fileno = fd; /* For fileno(). */
    return stream;
}

FILE *fopen(const char *path, const char *mode) {
    int access_mode = strchr(mode, '+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
    int creation = *mode == 'w' ? O_CREAT | O_TRUNC : *mode == 'a' ? O_CREAT | O_APPEND : 0;
    int fd = open(path, access_mode | creation | O_CLOEXEC, 0666);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, mode);
    if (fd >= 0 && !stream) syscall(SYS_close, fd);
    return stream;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr) */
