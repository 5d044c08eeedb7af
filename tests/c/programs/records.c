/* Ids, keys, selections, whole batches and compression. */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>

#include "check.h"

#define TEXT(text) {text, sizeof text - 1}
#define BATCH(...) WITH(firmlog_batch_options, __VA_ARGS__)
#define READ(...) WITH(firmlog_read_options, __VA_ARGS__)

typedef firmlog_status give_batch(firmlog *, const struct iovec *, size_t, const firmlog_batch_options *, uint64_t *);

static const struct iovec two[] = {TEXT("a"), TEXT("b")};
static char large[200000];

static bool has_key(const firmlog_keyed_record *record, const char *key) {
    return record->key && record->key_len == strlen(key) && memcmp(record->key, key, record->key_len) == 0;
}

/* The batches "012", "3" and "45". The keys are x, none, empty, x, y and x, and the timestamps 10, 30, 5, 20, 40 and 1. */
static firmlog *open_keyed(const char *dir) {
    const struct iovec records[] = {TEXT("0"), TEXT("1"), TEXT("2"), TEXT("3"), TEXT("4"), TEXT("5")};
    const struct iovec keys[] = {TEXT("x"), {NULL, 0}, TEXT(""), TEXT("x"), TEXT("y"), TEXT("x")};
    const int64_t times[] = {10, 30, 5, 20, 40, 1};
    const size_t starts[] = {0, 3, 4, 6};
    firmlog *log = open_log(dir);
    for (int i = 0; i < 3; i++) {
        size_t at = starts[i], count = starts[i + 1] - at;
        OK(firmlog_append_batch(log, records + at, count, BATCH(.keys = keys + at, .key_count = count, .timestamps_ns = times + at), NULL));
    }
    return log;
}

static firmlog_reader *select_from(firmlog *log, const firmlog_read_options *options) {
    firmlog_reader *reader = NULL;
    OK(firmlog_read_with(log, options, &reader));
    return reader;
}

static bool gives(firmlog_reader *reader, const char *expected) {
    firmlog_record record;
    for (; *expected; expected++) {
        if (firmlog_reader_next(reader, 0, &record) != FIRMLOG_OK || record.data[0] != *expected) return false;
    }
    return firmlog_reader_next(reader, 0, &record) == FIRMLOG_END;
}

static bool selects(firmlog *log, const char *expected, const firmlog_read_options *options) {
    firmlog_reader *reader = select_from(log, options);
    bool is_right = gives(reader, expected);
    firmlog_reader_close(reader);
    return is_right;
}

static bool gives_whole(firmlog_reader *reader, int64_t timeout_ms, size_t max_records, const char *expected) {
    const firmlog_keyed_record *records;
    size_t count = 0;
    GIVES(*expected ? FIRMLOG_OK : FIRMLOG_END, firmlog_reader_next_whole(reader, timeout_ms, max_records, &records, &count));
    for (size_t i = 0; i < count; i++) {
        if (records[i].record.data[0] != expected[i]) return false;
    }
    return count == strlen(expected);
}

static void repeats(const char *dir) {
    give_batch *const calls[] = {firmlog_append_batch, firmlog_submit_batch, firmlog_try_submit_batch};
    firmlog *log = open_log(dir);
    uint64_t position;
    bool is_repeat, found;
    for (uint64_t round = 0; round < 12; round++) {
        /* An id is bytes, so these three differ only after a NUL. */
        const char id[] = {0, (char)(round % 3)};
        firmlog_batch_options options = {.size = sizeof options, .id = id, .id_len = 2, .is_repeat = &is_repeat};
        is_repeat = round < 3;
        firmlog_status status;
        while ((status = calls[(round + round / 3) % 3](log, two, 2, &options, &position)) == FIRMLOG_AGAIN) poll(NULL, 0, 1);
        OK(status);
        CHECK(position == round % 3 * 2 && is_repeat == (round >= 3));
        OK(firmlog_wait(log, position + 1, PATIENCE_MS));
        if (round == 8) {
            OK(firmlog_trim(log, 6, FIRMLOG_TRIM_EXACT, NULL));
            OK(firmlog_close(log));
            log = open_log(dir);
        }
    }
    CHECK(next_position(log) == 6);
    OK(firmlog_append_batch(log, two, 2, BATCH(.is_repeat = &is_repeat), &position));
    CHECK(position == 6 && !is_repeat);
    OK(firmlog_close(log));

    OK(firmlog_open(dir, WITH(firmlog_options, .mode = FIRMLOG_MODE_READ), &log));
    OK(firmlog_position_of(log, "\0\2", 2, &position, &found));
    CHECK(found && position == 4);
    OK(firmlog_position_of(log, "\0", 1, &position, &found));
    CHECK(!found && position == 0);
    OK(firmlog_close(log));
}

static void keys(const char *dir) {
    firmlog *log = open_keyed(dir);
    firmlog_reader *reader = read_from(log, 0);
    firmlog_keyed_record records[8];
    size_t count;
    OK(firmlog_reader_next_keyed(reader, 0, records));
    CHECK(has_key(records, "x") && !records[0].ends_batch && records[0].record.timestamp_ns == 10);
    OK(firmlog_reader_next_keyed_batch(reader, 0, records, 8, &count));
    CHECK(count == 5 && !records[0].key && has_key(records + 1, "") && has_key(records + 2, "x") && has_key(records + 3, "y"));
    for (size_t i = 0; i < 5; i++) CHECK(records[i].record.data[0] == '1' + i && records[i].ends_batch == (i == 1 || i == 2 || i == 4));

    /* The keys fill the reader's room for copies, although the records are tiny. */
    for (int i = 0; i < 4; i++) {
        struct iovec key = {memset(large, i, FIRMLOG_MAX_KEY_BYTES), FIRMLOG_MAX_KEY_BYTES};
        OK(firmlog_append_batch(log, two, 1, BATCH(.keys = &key, .key_count = 1), NULL));
    }
    for (size_t seen = 0; seen < 4; seen += count) {
        OK(firmlog_reader_next_keyed_batch(reader, 0, records, 8, &count));
        for (size_t i = 0; i < count; i++) CHECK(memcmp(records[i].key, memset(large, (int)(seen + i), 65536), 65536) == 0);
    }
    firmlog_reader_close(reader);

    char buffer[2] = "?";
    firmlog_record_info info = {.size = sizeof info};
    GIVES(FIRMLOG_SHORT_BUFFER, firmlog_get_keyed(log, 4, buffer, 1, &info));
    CHECK(info.len == 1 && info.key_len == 1 && buffer[0] == '?');
    OK(firmlog_get_keyed(log, 4, buffer, 2, &info));
    CHECK(memcmp(buffer, "4y", 2) == 0 && info.has_key && !info.ends_batch);
    OK(firmlog_get(log, 5, buffer, 1, &info));
    CHECK(memcmp(buffer, "5y", 2) == 0 && info.key_len == 1 && info.ends_batch);
    for (uint64_t position = 1; position <= 2; position++) {
        OK(firmlog_get_keyed(log, position, buffer, 1, &info));
        CHECK(info.key_len == 0 && info.has_key == (position == 2));
    }

    firmlog_group *group;
    firmlog_claims *claims;
    OK(firmlog_group_open(log, "g", NULL, &group));
    OK(firmlog_group_claim(group, "w", 3, 1000, 0, &claims));
    firmlog_group_close(group);
    OK(firmlog_close(log));
    const firmlog_keyed_record *keyed = claims->keyed;
    CHECK(claims->count == 3 && has_key(keyed, "x") && !keyed[1].key && has_key(keyed + 2, ""));
    CHECK(!keyed[1].ends_batch && keyed[2].ends_batch && keyed[2].record.data == claims->entries[2].record.data);
    firmlog_claims_free(claims);
}

static void selections(const char *dir) {
    firmlog *log = open_keyed(dir);
    const uint32_t both_times = FIRMLOG_READ_SINCE | FIRMLOG_READ_UNTIL, both_ends = FIRMLOG_READ_POSITION | FIRMLOG_READ_END;
    CHECK(selects(log, "012345", NULL));
    CHECK(selects(log, "12", READ(.flags = both_ends, .position = 1, .end = 3)));
    CHECK(selects(log, "32", READ(.flags = both_ends | FIRMLOG_READ_REVERSE, .position = 3, .end = 1)));
    CHECK(selects(log, "45", READ(.flags = FIRMLOG_READ_LAST, .last = 2)) && selects(log, "", READ(.flags = FIRMLOG_READ_LAST)));
    CHECK(selects(log, "035", READ(.key = "x", .key_len = 1)) && selects(log, "2", READ(.key = "")));
    CHECK(selects(log, "53", READ(.flags = FIRMLOG_READ_LAST | FIRMLOG_READ_REVERSE, .last = 2, .key = "x", .key_len = 1)));
    CHECK(selects(log, "03", READ(.flags = both_times, .clock = FIRMLOG_CLOCK_WRITER, .since_ns = 10, .until_ns = 30)));
    firmlog_record_info third = {.size = sizeof third};
    GIVES(FIRMLOG_SHORT_BUFFER, firmlog_get(log, 3, NULL, 0, &third));
    CHECK(selects(log, "3", READ(.flags = both_times, .since_ns = third.arrival_ns, .until_ns = third.arrival_ns + 1)));

    firmlog_reader *tail = select_from(log, READ(.flags = FIRMLOG_READ_LAST | FIRMLOG_READ_FOLLOW, .last = 1));
    firmlog_reader *fixed = select_from(log, READ(.key = "x", .key_len = 1));
    OK(firmlog_append_batch(log, two, 1, BATCH(.keys = &(struct iovec)TEXT("x"), .key_count = 1), NULL));
    CHECK(gives(tail, "5a") && gives(fixed, "035"));
    bool tail_has_finished, fixed_has_finished;
    OK(firmlog_reader_is_finished(tail, &tail_has_finished));
    OK(firmlog_reader_is_finished(fixed, &fixed_has_finished));
    CHECK(!tail_has_finished && fixed_has_finished);
    OK(firmlog_reader_seek(fixed, 1));
    INVALID("out of range", firmlog_reader_seek(fixed, 8));
    CHECK(gives(fixed, "35"));
    firmlog_reader_close(tail), firmlog_reader_close(fixed);

    firmlog_consumer *consumer;
    OK(firmlog_consumer_open(log, "c", WITH(firmlog_consumer_options, .flags = FIRMLOG_CONSUMER_START, .start = 1), &consumer));
    INVALID("last", firmlog_consumer_read_with(consumer, READ(.flags = FIRMLOG_READ_LAST), &fixed));
    OK(firmlog_consumer_read_with(consumer, READ(.key = "x", .key_len = 1), &fixed));
    CHECK(gives(fixed, "35a"));
    firmlog_reader_close(fixed), firmlog_consumer_close(consumer);
    OK(firmlog_close(log));
}

static void *append_later(void *log) {
    poll(NULL, 0, 20);
    OK(firmlog_append_batch(log, two, 2, NULL, NULL));
    return NULL;
}

static void whole_batches(const char *dir) {
    firmlog *log = open_keyed(dir);
    firmlog_reader *reader = read_from(log, 0);
    CHECK(gives_whole(reader, 0, 1, "012") && gives_whole(reader, 0, 2, "3") && gives(reader, "45"));
    OK(firmlog_reader_seek(reader, 0));
    CHECK(gives_whole(reader, 0, 5, "0123") && gives_whole(reader, 0, 5, "45") && gives_whole(reader, 0, 5, "") && gives_whole(reader, 2, 5, ""));
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, append_later, log) == 0);
    CHECK(gives_whole(reader, FIRMLOG_FOREVER, 1, "ab") && pthread_join(thread, NULL) == 0);
    const struct iovec past_the_room[] = {{memset(large, 'L', sizeof large), sizeof large}, {large, sizeof large}, TEXT("c")};
    OK(firmlog_append_batch(log, past_the_room, 3, NULL, NULL));
    CHECK(gives_whole(reader, 0, 100, "LLc"));
    firmlog_reader_close(reader);

    OK(firmlog_read_range(log, 0, 5, &reader));
    CHECK(gives_whole(reader, 0, 100, "0123") && gives_whole(reader, FIRMLOG_FOREVER, 100, ""));
    bool is_finished = false;
    OK(firmlog_reader_is_finished(reader, &is_finished));
    CHECK(is_finished && gives(reader, "4"));
    firmlog_reader_close(reader);

    char archive[4096];
    CHECK(snprintf(archive, sizeof archive, "%s-archive", dir) < (int)sizeof archive);
    OK(firmlog_set_archive(log, archive));
    OK(firmlog_wait_archived(log, 10, PATIENCE_MS));
    OK(firmlog_trim(log, 4, FIRMLOG_TRIM_EXACT, NULL));
    REFUSED(FIRMLOG_TRIMMED, "trimmed", firmlog_read_with(log, READ(.flags = FIRMLOG_READ_SINCE), &reader));
    reader = select_from(log, READ(.flags = FIRMLOG_READ_SINCE | FIRMLOG_READ_ARCHIVE));
    CHECK(gives_whole(reader, 0, 1, "012") && gives_whole(reader, 0, 1, "3") && gives_whole(reader, 0, 1, "45"));
    firmlog_reader_close(reader);
    OK(firmlog_close(log));
}

static void long_searches(const char *dir) {
    firmlog *log = open_log(dir);
    for (int i = 0; i < 70; i++) OK(firmlog_append(log, large, sizeof large, NULL));
    OK(firmlog_append_batch(log, two, 1, BATCH(.keys = two, .key_count = 1), NULL));
    for (int whole = 0; whole < 2; whole++) {
        firmlog_reader *reader = select_from(log, READ(.flags = FIRMLOG_READ_FOLLOW, .key = "a", .key_len = 1));
        struct pollfd watched = {.events = POLLIN};
        OK(firmlog_reader_fd(reader, &watched.fd));
        firmlog_keyed_record record;
        const firmlog_keyed_record *found = &record;
        size_t count, pauses = 0;
        firmlog_status status;
        while ((status = whole ? firmlog_reader_next_whole(reader, 0, 1, &found, &count)
                               : firmlog_reader_next_keyed(reader, 0, &record)) == FIRMLOG_TIMEOUT) {
            CHECK(poll(&watched, 1, 0) == 1 && ++pauses < 70);
        }
        CHECK(status == FIRMLOG_OK && found->record.position == 70 && pauses >= 2 && gives(reader, ""));
        firmlog_reader_close(reader);
    }
    OK(firmlog_close(log));
}

static void settings(const char *dir) {
    firmlog *log = open_log(dir);
    firmlog_info *info;
    fill(log, 1000, 500);
    INVALID("compression", firmlog_compress(log, NULL));
    OK(firmlog_get_info(log, &info));
    CHECK(info->id_window_ms == 86400000 && info->compression == FIRMLOG_COMPRESSION_NONE && info->compression_ratio == 0);
    firmlog_info_free(info);
    OK(firmlog_close(log));

    uint64_t segments;
    OK(firmlog_open(dir, WITH(firmlog_options, .mode = FIRMLOG_MODE_MAINTAIN, .id_window_ms = 5000, .compression = FIRMLOG_COMPRESSION_ZSTD), &log));
    OK(firmlog_compress(log, &segments));
    OK(firmlog_close(log));
    log = open_log(dir);
    OK(firmlog_get_info(log, &info));
    CHECK(info->id_window_ms == 5000 && info->compression == FIRMLOG_COMPRESSION_ZSTD && segments == 1 && info->compressed_segments == 1);
    CHECK(info->uncompressed_bytes > 500000 && info->compressed_bytes < 100000 && info->compression_ratio > 5);
    firmlog_info_free(info);
    firmlog_reader *reader = read_from(log, 0);
    for (uint64_t position = 0; position < 1000; position++) {
        firmlog_record record;
        OK(firmlog_reader_next(reader, 0, &record));
        check_filled(&record, position);
    }
    firmlog_reader_close(reader);
    OK(firmlog_close(log));

    OK(firmlog_open(dir, WITH(firmlog_options, .compression = FIRMLOG_COMPRESSION_NONE), &log));
    INVALID("compression", firmlog_compress(log, NULL));
    OK(firmlog_close(log));
}

static void bad_appends(const char *dir) {
    give_batch *const calls[] = {firmlog_append_batch, firmlog_submit_batch, firmlog_try_submit_batch};
    firmlog *log;
    INVALID("FIRMLOG_COMPRESSION", firmlog_open(dir, WITH(firmlog_options, .compression = 3), &log));
    INVALID("id_window", firmlog_open(dir, WITH(firmlog_options, .id_window_ms = UINT64_MAX), &log));
    log = open_log(dir);
    uint64_t position = 77;
    bool flag = true;
    for (int i = 0; i < 3; i++) {
        REFUSED(FIRMLOG_TOO_LARGE, "id's size", calls[i](log, two, 2, BATCH(.id = large, .id_len = 256, .is_repeat = &flag), &position));
        REFUSED(FIRMLOG_TOO_LARGE, "id's size", calls[i](log, two, 2, BATCH(.id = "x", .id_len = SIZE_MAX), &position));
        INVALID("id is empty", calls[i](log, two, 2, BATCH(.id = "", .is_repeat = &flag), &position));
        INVALID("`id` is NULL", calls[i](log, two, 2, BATCH(.id_len = 1), &position));
        REFUSED(FIRMLOG_TOO_LARGE, "key's size", calls[i](log, two, 1, BATCH(.keys = &(struct iovec){large, 65537}, .key_count = 1), &position));
        REFUSED(FIRMLOG_TOO_LARGE, "key's size", calls[i](log, two, 1, BATCH(.keys = &(struct iovec){"x", SIZE_MAX}, .key_count = 1), &position));
        INVALID("key is NULL", calls[i](log, two, 1, BATCH(.keys = &(struct iovec){NULL, 1}, .key_count = 1), &position));
        INVALID("1 keys for 2 records", calls[i](log, two, 2, BATCH(.keys = two, .key_count = 1), &position));
        INVALID("2 keys for 1 records", calls[i](log, two, 1, BATCH(.keys = two, .key_count = 2), &position));
        INVALID("0 keys for 2 records", calls[i](log, two, 2, BATCH(.keys = two), &position));
        INVALID("keys for 2 records", calls[i](log, two, 2, BATCH(.keys = two, .key_count = SIZE_MAX), &position));
        INVALID("`keys` is NULL", calls[i](log, two, 2, BATCH(.key_count = 2), &position));
    }
    INVALID("`id` is NULL", firmlog_position_of(log, NULL, 0, &position, &flag));
    INVALID("id is empty", firmlog_position_of(log, "", 0, &position, &flag));
    REFUSED(FIRMLOG_TOO_LARGE, "id's size", firmlog_position_of(log, "x", SIZE_MAX, &position, &flag));
    INVALID("`found`", firmlog_position_of(log, "x", 1, &position, NULL));
    OK(firmlog_sync(log));
    CHECK(next_position(log) == 0 && position == 77 && flag);
    OK(firmlog_append_batch(log, two, 2, BATCH(.id = large, .id_len = FIRMLOG_MAX_ID_BYTES), NULL));
    OK(firmlog_close(log));
}

static void bad_reads(const char *dir) {
    firmlog *log = open_keyed(dir);
    firmlog_reader *reader;
    INVALID("0x100", firmlog_read_with(log, READ(.flags = 256), &reader));
    INVALID("clock", firmlog_read_with(log, READ(.clock = 2), &reader));
    INVALID("FIRMLOG_READ_LAST", firmlog_read_with(log, READ(.last = 10), &reader));
    INVALID("FIRMLOG_READ_SINCE", firmlog_read_with(log, READ(.since_ns = 10), &reader));
    INVALID("follow", firmlog_read_with(log, READ(.flags = FIRMLOG_READ_REVERSE | FIRMLOG_READ_FOLLOW), &reader));
    INVALID("key is NULL", firmlog_read_with(log, READ(.key_len = 1), &reader));
    REFUSED(FIRMLOG_TOO_LARGE, "key's size", firmlog_read_with(log, READ(.key = "x", .key_len = SIZE_MAX), &reader));
    INVALID("sizeof(firmlog_read_options)", firmlog_read_with(log, &(firmlog_read_options){.size = sizeof(size_t)}, &reader));
    INVALID("`reader`", firmlog_read_with(log, NULL, NULL));
    INVALID("`consumer`", firmlog_consumer_read_with(NULL, NULL, &reader));

    const firmlog_keyed_record *records;
    size_t count;
    reader = select_from(log, READ(.flags = FIRMLOG_READ_REVERSE));
    INVALID("reverse", firmlog_reader_next_whole(reader, 0, 1, &records, &count));
    INVALID("max_records", firmlog_reader_next_whole(reader, 0, 0, &records, &count));
    REFUSED(FIRMLOG_TOO_LARGE, "max_records", firmlog_reader_next_whole(reader, 0, SIZE_MAX, &records, &count));
    INVALID("timeout_ms", firmlog_reader_next_whole(reader, -2, 1, &records, &count));
    INVALID("`records`", firmlog_reader_next_whole(reader, 0, 1, NULL, &count));
    INVALID("`record`", firmlog_reader_next_keyed(reader, 0, NULL));
    INVALID("`is_finished`", firmlog_reader_is_finished(reader, NULL));
    CHECK(gives(reader, "543210"));
    firmlog_reader_close(reader);
    OK(firmlog_close(log));
}

int main(int argc, char **argv) {
    CASE(repeats);
    CASE(keys);
    CASE(selections);
    CASE(whole_batches);
    CASE(long_searches);
    CASE(settings);
    CASE(bad_appends);
    CASE(bad_reads);
    return 2;
}
