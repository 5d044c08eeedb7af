/* Meets a failed flush and recovers, in one process. The harness makes the next flush fail when
 * this says "ready", and answers with a line. */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>

#include "check.h"

static void recovers(const char *dir) {
    firmlog *log = open_log(dir);
    fill(log, 49, 100);
    OK(firmlog_close(log));
    /* The first append waits until the segment has grown and there is room for ids, the second sync
     * is the idle log's, and a trim waits until the next segment is prepared. After that the handle
     * flushes nothing by itself, so the failure meets the append. */
    log = open_log(dir);
    char bytes[100];
    struct iovec payment = {memset(bytes, 49, 100), 100};
    firmlog_batch_options named = {.size = sizeof named, .id = "pay-49", .id_len = 6};
    OK(firmlog_append_batch(log, &payment, 1, &named, NULL));
    firmlog_stats stats = {.size = sizeof stats};
    for (int waited_ms = 0; stats.syncs < 2; waited_ms += 10) {
        CHECK(waited_ms < PATIENCE_MS && poll(NULL, 0, 10) <= 0);
        OK(firmlog_get_stats(log, &stats));
    }
    OK(firmlog_trim(log, 1, FIRMLOG_TRIM_DRY_RUN, NULL));
    int fd;
    OK(firmlog_fd(log, &fd));
    CHECK(puts("ready") >= 0 && fflush(stdout) == 0 && getchar() == '\n');

    memset(bytes, 50, 100);
    named.id = "pay-50";
    GIVES(FIRMLOG_OUTCOME_UNKNOWN, firmlog_append_batch(log, &payment, 1, &named, NULL));
    firmlog_failure failure = last_failure();
    CHECK(failure.error_number == EIO && failure.positions.start == 50 && failure.positions.end == 51);
    GIVES(FIRMLOG_STOPPED, firmlog_append(log, "never", 5, NULL));
    CHECK(last_failure().error_number == EIO && readable(fd, PATIENCE_MS));
    GIVES(FIRMLOG_STOPPED, firmlog_trim(log, 1, FIRMLOG_TRIM_EXACT, NULL));
    firmlog_info *info;
    OK(firmlog_get_info(log, &info));
    CHECK(info->stopped != NULL);
    firmlog_info_free(info);
    GIVES(FIRMLOG_OUTCOME_UNKNOWN, firmlog_shutdown(log));
    OK(firmlog_wait(log, 49, 0));
    GIVES(FIRMLOG_OUTCOME_UNKNOWN, firmlog_wait(log, 50, 0));
    OK(firmlog_close(log));

    log = open_log(dir);
    uint64_t recovered = next_position(log);
    CHECK(recovered == 50 || recovered == 51);
    uint64_t position;
    bool is_repeat;
    named.is_repeat = &is_repeat;
    OK(firmlog_append_batch(log, &payment, 1, &named, &position));
    CHECK(position == 50 && is_repeat == (recovered == 51) && next_position(log) == 51);
    fill(log, 9, 100);
    OK(firmlog_close(log));
}

int main(int argc, char **argv) {
    CASE(recovers);
    return 2;
}
