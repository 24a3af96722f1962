/* Preloaded into a process under test: its wall clock is off by the seconds in the file
   $FAULTS/clock, and its fsync hangs while the file $FAULTS/hang exists. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static int opened(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("FAULTS"), name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

int clock_gettime(clockid_t id, struct timespec *now) {
    static int (*real)(clockid_t, struct timespec *);
    if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(id, now), before = errno, file;
    if (id == CLOCK_REALTIME && (file = opened("clock")) >= 0) {
        char text[32] = {0};
        if (read(file, text, sizeof text - 1) > 0) now->tv_sec += atoll(text);
        close(file);
    }
    errno = before;
    return result;
}

static int synced(const char *name, int descriptor) {
    for (int file; (file = opened("hang")) >= 0; usleep(20000)) close(file);
    return ((int (*)(int))dlsym(RTLD_NEXT, name))(descriptor);
}

int fsync(int descriptor) { return synced("fsync", descriptor); }
int fdatasync(int descriptor) { return synced("fdatasync", descriptor); }
