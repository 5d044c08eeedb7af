/* A process that is short of address space gets a status, and can go on. The sanitizers cannot run so. */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "check.h"

static void leave_spare(rlim_t bytes) {
    unsigned long pages;
    FILE *sizes = fopen("/proc/self/statm", "r");
    CHECK(sizes != NULL && fscanf(sizes, "%lu", &pages) == 1 && fclose(sizes) == 0);
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_AS, &limit) == 0);
    limit.rlim_cur = bytes == RLIM_INFINITY ? limit.rlim_max : pages * (rlim_t)sysconf(_SC_PAGESIZE) + bytes;
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
}

static bool is_done_or_short(firmlog_status status) {
    return status == FIRMLOG_OK || (status == FIRMLOG_IO && last_failure().error_number == ENOMEM);
}

static void many_positions(const char *dir) {
    firmlog *log = open_log(dir);
    firmlog_group *group;
    firmlog_claims *claims;
    fill(log, 1, 100);
    OK(firmlog_group_open(log, "mailers", NULL, &group));
    OK(firmlog_group_claim(group, "worker", 1, PATIENCE_MS, 0, &claims));
    uint64_t *positions = calloc(FIRMLOG_MAX_BATCH_RECORDS, sizeof *positions);
    size_t kept;
    leave_spare(100 << 20);
    CHECK(is_done_or_short(
        firmlog_group_extend(group, "worker", positions, FIRMLOG_MAX_BATCH_RECORDS, PATIENCE_MS, positions, &kept)));
    CHECK(is_done_or_short(firmlog_group_ack(group, positions, FIRMLOG_MAX_BATCH_RECORDS, NULL)));
    OK(firmlog_close(log));
}

static void largest_record(const char *dir) {
    firmlog *log = open_log(dir);
    fill(log, 1, FIRMLOG_MAX_RECORD_BYTES);
    OK(firmlog_close(log));
    log = open_log(dir);
    firmlog_reader *reader = read_from(log, 0);
    firmlog_group *group;
    firmlog_claims *claims;
    firmlog_record record;
    OK(firmlog_group_open(log, "mailers", NULL, &group));
    leave_spare(100 << 20);
    firmlog_status claimed = firmlog_group_claim(group, "worker", 1, PATIENCE_MS, 0, &claims);
    CHECK(is_done_or_short(claimed));
    leave_spare(20 << 20);
    GIVES(FIRMLOG_IO, firmlog_reader_next(reader, 0, &record));
    CHECK(last_failure().error_number == ENOMEM);
    leave_spare(RLIM_INFINITY);
    OK(firmlog_reader_next(reader, 0, &record));
    CHECK(record.position == 0 && record.len == FIRMLOG_MAX_RECORD_BYTES);
    OK(firmlog_close(log));
}

int main(int argc, char **argv) {
    CASE(many_positions);
    CASE(largest_record);
    return 2;
}
