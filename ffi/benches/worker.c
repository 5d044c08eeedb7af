/* The C half of overhead.rs, whose `work` does the same: worker KIND DIR RECORDS RECORD_BYTES */
#include <firmlog.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BATCH_RECORDS = 1000 };

static void check(firmlog_status status) {
    if (status == FIRMLOG_OK) return;
    fprintf(stderr, "%s\n", firmlog_last_error());
    exit(1);
}

static double now_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* Returns the sum of each record's length and first byte. */
static uint64_t replay(firmlog *log, bool batched) {
    static firmlog_record records[BATCH_RECORDS];
    firmlog_reader *reader;
    firmlog_status status;
    uint64_t sum = 0;
    check(firmlog_read(log, 0, &reader));
    if (batched) {
        for (size_t count; !(status = firmlog_reader_next_batch(reader, 0, records, BATCH_RECORDS, &count));) {
            for (size_t i = 0; i < count; i++) sum += records[i].len + records[i].data[0];
        }
    } else {
        while (!(status = firmlog_reader_next(reader, 0, records))) sum += records->len + records->data[0];
    }
    if (status != FIRMLOG_END) check(status);
    firmlog_reader_close(reader);
    return sum;
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    const char *kind = argv[1];
    size_t count = strtoul(argv[3], NULL, 10), len = strtoul(argv[4], NULL, 10);
    char *data = memset(malloc(len), 1, len);
    struct iovec batch[BATCH_RECORDS];
    for (int i = 0; i < BATCH_RECORDS; i++) batch[i] = (struct iovec){data, len};
    firmlog *log;
    check(firmlog_open(argv[2], NULL, &log));

    double started = now_seconds();
    if (strcmp(kind, "append") == 0) {
        for (size_t i = 0; i < count; i++) check(firmlog_append(log, data, len, NULL));
    } else if (strcmp(kind, "append_batch") == 0) {
        for (size_t i = 0; i < count; i += BATCH_RECORDS) check(firmlog_append_batch(log, batch, BATCH_RECORDS, NULL, NULL));
    } else if (strcmp(kind, "submit") == 0) {
        for (size_t i = 0; i < count; i++) check(firmlog_submit(log, data, len, NULL));
        check(firmlog_sync(log));
    } else if (replay(log, strcmp(kind, "replay_batch") == 0) != count * (len + 1)) {
        return 1;
    }
    printf("%.9f\n", now_seconds() - started);
    check(firmlog_close(log));
    return 0;
}
