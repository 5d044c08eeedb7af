/* Appends, reads from a position, and trims.
 *
 *     cc basics.c $(pkg-config --cflags --libs firmlog) -o basics && ./basics orders
 */
#include <firmlog.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void check(firmlog_status status) {
    if (status != FIRMLOG_OK) {
        fprintf(stderr, "%s: %s\n", firmlog_status_name(status), firmlog_last_error());
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s LOG_FOLDER\n", argv[0]);
        return 2;
    }
    firmlog *log;
    check(firmlog_open(argv[1], NULL, &log));

    /* Each is durable when its call returns. A crash leaves all of a batch, or none of it. */
    check(firmlog_append(log, "order 812 placed", 16, NULL));
    struct iovec batch[] = {{"order 812 paid", 14}, {"order 812 shipped", 17}};
    uint64_t paid;
    check(firmlog_append_batch(log, batch, 2, NULL, &paid));

    firmlog_reader *reader;
    check(firmlog_read(log, paid, &reader));
    firmlog_record record;
    firmlog_status status;
    while ((status = firmlog_reader_next(reader, 0, &record)) == FIRMLOG_OK) {
        printf("%" PRIu64 ": %.*s\n", record.position, (int)record.len, (const char *)record.data);
    }
    if (status != FIRMLOG_END) check(status); /* Damage must not pass for the end. */
    firmlog_reader_close(reader);

    uint64_t earliest;
    check(firmlog_trim(log, paid, FIRMLOG_TRIM_EXACT, &earliest));
    printf("the log now starts at %" PRIu64 "\n", earliest);

    check(firmlog_close(log));
    return 0;
}
