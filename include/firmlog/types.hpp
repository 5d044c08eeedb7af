// Options, reports, records and timeouts. Include <firmlog.hpp>, and not this part of it.

#ifndef FIRMLOG_TYPES_HPP
#define FIRMLOG_TYPES_HPP

#include <chrono>
#include <cmath>
#include <memory>
#include <string_view>

#include "result.hpp"

namespace firm {

using std::chrono::milliseconds;
inline constexpr milliseconds forever{FIRMLOG_FOREVER};

// One of the C structs that begin with `size`, with its defaults: `firm::options options;`.
template <class Struct>
struct sized : Struct {
    sized() noexcept : Struct{} { this->size = sizeof(Struct); }
};

using options = sized<firmlog_options>;
using batch_options = sized<firmlog_batch_options>;
using trim_options = sized<firmlog_trim_options>;
using trim_report = sized<firmlog_trim_report>;
using retention = sized<firmlog_retention>;
using consumer_options = sized<firmlog_consumer_options>;
using lag = sized<firmlog_lag>;
using check_options = sized<firmlog_check_options>;
using scrub_options = sized<firmlog_scrub_options>;
using progress_options = sized<firmlog_progress_options>;
using prune_report = sized<firmlog_prune_report>;
using restore_options = sized<firmlog_restore_options>;
using restore_report = sized<firmlog_restore_report>;
using stats = sized<firmlog_stats>;

using info = std::unique_ptr<firmlog_info, detail::deleter<firmlog_info_free>>;
using pending = std::unique_ptr<firmlog_pending, detail::deleter<firmlog_pending_free>>;
using check_report = std::unique_ptr<firmlog_check_report, detail::deleter<firmlog_check_report_free>>;
using scrub_report = std::unique_ptr<firmlog_scrub_report, detail::deleter<firmlog_scrub_report_free>>;
using repair_report = std::unique_ptr<firmlog_repair_report, detail::deleter<firmlog_repair_report_free>>;
using archive_report = std::unique_ptr<firmlog_archive_report, detail::deleter<firmlog_archive_report_free>>;
using heal_report = std::unique_ptr<firmlog_heal_report, detail::deleter<firmlog_heal_report_free>>;

// `data` is valid until the next call on its reader, or as long as its claims live.
struct record {
    record(const firmlog_record &raw) noexcept
        : position(raw.position), data(reinterpret_cast<const char *>(raw.data), raw.len), arrival_ns(raw.arrival_ns) {
        if (raw.timestamp_ns != FIRMLOG_NO_TIMESTAMP) timestamp_ns = raw.timestamp_ns;
    }

    std::uint64_t position;
    std::string_view data;
    std::int64_t arrival_ns;
    std::optional<std::int64_t> timestamp_ns;
};

// A record that owns its bytes, from log::get.
struct owned_record {
    std::uint64_t position = 0;
    std::string data;
    std::int64_t arrival_ns = 0;
    std::optional<std::int64_t> timestamp_ns;
};

namespace detail {

// The timeout that ends at `deadline`, and never before it. One that has passed only asks.
template <class Clock, class Duration>
milliseconds until(std::chrono::time_point<Clock, Duration> deadline) {
    // Integers would overflow for a deadline such as time_point::max().
    using exact = std::chrono::duration<long double, std::milli>;
    const long double left = (exact(deadline.time_since_epoch()) - exact(Clock::now().time_since_epoch())).count();
    if (left >= static_cast<long double>(INT64_MAX / 2)) return forever;
    return milliseconds(left > 0 ? static_cast<milliseconds::rep>(std::ceil(left)) : 0);
}

}  // namespace detail

}  // namespace firm

#endif  // FIRMLOG_TYPES_HPP
