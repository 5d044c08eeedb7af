/* Preloaded under a test, this makes fdatasync slow or failing. The test sets the variables. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

volatile int sync_ms; /* How long a sync takes. Lowering it ends the ones under way. */
volatile int failing;
volatile int syncs_begun;

static long now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int fdatasync(int fd) {
  __atomic_add_fetch(&syncs_begun, 1, __ATOMIC_SEQ_CST);
  for (long started = now_ms(); now_ms() - started < sync_ms;) usleep(1000);
  if (failing) {
    errno = EIO;
    return -1;
  }
  return syscall(SYS_fdatasync, fd);
}
