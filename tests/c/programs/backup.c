/* Copying a live log. */
#include "check.h"

static int stop(void *calls, uint64_t records, uint64_t total_records) {
    CHECK(records <= total_records);
    return ++*(int *)calls;
}

static void backing_up(const char *dir) {
    firmlog *log = open_log(dir);
    char to[4096];
    int calls = 0;
    firmlog_backup_report report = {.size = sizeof report};
    snprintf(to, sizeof to, "%s-copy", dir);
    fill(log, 20, 100);
    OK(firmlog_trim(log, 5, FIRMLOG_TRIM_EXACT, NULL));

    INVALID("`dir` is NULL", firmlog_backup(log, NULL, NULL, NULL));
    INVALID("`log` is NULL", firmlog_backup(NULL, to, NULL, NULL));
    INVALID("own folder", firmlog_backup(log, dir, NULL, NULL));
    INVALID("firmlog_backup_report.size", firmlog_backup(log, to, NULL, &(firmlog_backup_report){.size = 8}));
    GIVES(FIRMLOG_INTERRUPTED, firmlog_backup(log, to, WITH(firmlog_progress_options, .progress = stop, .context = &calls), NULL));
    OK(firmlog_backup(log, to, NULL, &report));
    CHECK(calls == 1 && report.earliest_position == 5 && report.next_position == 20 && strlen(report.id) >= 32);
    CHECK(report.trimmed_records == 0 && report.consumers == 0 && report.retention_paused == 0);
    GIVES(FIRMLOG_EXISTS, firmlog_backup(log, to, NULL, NULL));
    OK(firmlog_close(log));

    firmlog *copy = open_log(to);
    char buffer[100];
    OK(firmlog_get(copy, 19, buffer, sizeof buffer, &(firmlog_record_info){.size = sizeof(firmlog_record_info)}));
    CHECK(buffer[99] == 19 && next_position(copy) == 20);
    OK(firmlog_close(copy));
}

int main(int argc, char **argv) {
    CASE(backing_up);
    return 2;
}
