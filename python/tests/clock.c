/* Preloaded: a wall clock that a test can break. Rust's standard library answers that with a panic. */
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_is_broken;

int clock_gettime(clockid_t clock, struct timespec *now) {
    if (clock_is_broken && clock == CLOCK_REALTIME) return errno = EINVAL, -1;
    return (int)syscall(SYS_clock_gettime, clock, now);
}
