/* Usage: writer DIR. Appends each line of its input, as a service in C would. */
#include <firmlog.h>
#include <stdio.h>
#include <string.h>

static int failed(void) {
  fprintf(stderr, "%s\n", firmlog_last_error());
  return 1;
}

int main(int argc, char **argv) {
  firmlog *log;
  char line[4096];
  uint64_t position;
  if (argc != 2 || firmlog_open(argv[1], NULL, &log) != FIRMLOG_OK) return failed();
  while (fgets(line, sizeof line, stdin)) {
    if (firmlog_append(log, line, strlen(line) - 1, &position) != FIRMLOG_OK) return failed();
  }
  return firmlog_close(log) == FIRMLOG_OK ? 0 : failed();
}
