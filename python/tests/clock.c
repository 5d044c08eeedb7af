/* Preloaded: a wall clock that a test can set back by DAYS_AGO, or break. Rust's standard library answers the
 * latter with a panic. */
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_is_broken;

int clock_gettime(clockid_t clock, struct timespec *now) {
    if (clock_is_broken && clock == CLOCK_REALTIME) return errno = EINVAL, -1;
    const char *days_ago = getenv("DAYS_AGO");
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (days_ago && clock == CLOCK_REALTIME) now->tv_sec -= 86400 * atol(days_ago);
    return result;
}
