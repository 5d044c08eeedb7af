/* What the test programs share. Each takes the name of a case and a folder that does not exist yet. */
#ifndef CHECK_H
#define CHECK_H

#include <firmlog.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, "is false"))
#define GIVES(status, call) expect(__FILE__, __LINE__, #call, status, call)
#define OK(call) GIVES(FIRMLOG_OK, call)
/* The message must name the cause, which also shows that it is not an earlier failure's. */
#define REFUSED(status, words, call) (GIVES(status, call), CHECK(strstr(firmlog_last_error(), words) != NULL))
#define INVALID(words, call) REFUSED(FIRMLOG_INVALID_ARGUMENT, words, call)
#define WITH(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})
#define CASE(name) if (argc == 3 && strcmp(argv[1], #name) == 0) return name(argv[2]), 0

enum { PATIENCE_MS = 60000 };

static inline void fail(const char *file, int line, const char *what, const char *outcome) {
    fprintf(stderr, "%s:%d: %s: %s (last error: %s)\n", file, line, what, outcome, firmlog_last_error());
    _Exit(1);
}

static inline void expect(const char *file, int line, const char *call, int wanted, int got) {
    if (got != wanted) fail(file, line, call, firmlog_status_name(got));
}

static inline firmlog_failure last_failure(void) {
    firmlog_failure failure;
    failure.size = sizeof failure;
    OK(firmlog_last_failure(&failure));
    return failure;
}

static inline firmlog *open_log(const char *dir) {
    firmlog *log = NULL;
    OK(firmlog_open(dir, NULL, &log));
    return log;
}

static inline firmlog_reader *read_from(firmlog *log, uint64_t position) {
    firmlog_reader *reader = NULL;
    OK(firmlog_read(log, position, &reader));
    return reader;
}

static inline uint64_t next_position(firmlog *log) {
    uint64_t position = 0;
    OK(firmlog_next_position(log, &position));
    return position;
}

static inline bool readable(int fd, int timeout_ms) {
    struct pollfd wanted = {fd, POLLIN, 0};
    return poll(&wanted, 1, timeout_ms) == 1;
}

/* Appends records of `len` bytes, each filled with the low byte of its position. */
static inline void fill(firmlog *log, uint64_t count, size_t len) {
    char *bytes = (char *)malloc(len);
    for (uint64_t position = next_position(log), end = position + count; position < end; position++) {
        OK(firmlog_submit(log, memset(bytes, (int)(position & 255), len), len, NULL));
    }
    OK(firmlog_sync(log));
    free(bytes);
}

static inline void check_filled(const firmlog_record *record, uint64_t position) {
    CHECK(record->position == position && record->len > 0);
    for (size_t i = 0; i < record->len; i++) CHECK(record->data[i] == (position & 255));
}

#endif
