//! Durations: `7d`, `90 min`, `1h30m`.

use std::time::Duration;

use super::number::{Decimal, TOO_LARGE};

const SECOND_NS: u64 = 1_000_000_000;
const EXAMPLES: &str = "write it like 30s, 90 min, 1h30m or 7 days";

pub fn duration(text: &str) -> Result<Duration, String> {
    let mut rest = text.trim();
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let mut total_ns = 0_u64;
    let mut after_hours = false;
    loop {
        let (number, tail) = Decimal::split_off(rest)?;
        let (unit, tail) = tail.split_at(tail.find(|c: char| !c.is_alphabetic()).unwrap_or(tail.len()));
        // To systemd and others a capital M is a month, and a wrong guess here would delete records.
        if unit == "M" && !after_hours {
            return Err("M could mean minutes or months; write min, or count in days".into());
        }
        let term_ns = number.times(unit_ns(&unit.to_lowercase())?)?;
        total_ns = total_ns.checked_add(term_ns).ok_or(TOO_LARGE)?;
        after_hours = unit.starts_with(['h', 'H']);
        rest = tail.trim_start_matches(',').trim_start();
        if rest.is_empty() {
            return Ok(Duration::from_nanos(total_ns));
        }
    }
}

fn unit_ns(unit: &str) -> Result<u64, String> {
    Ok(match unit {
        "ns" | "nanosecond" | "nanoseconds" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" | "microsecond" | "microseconds" => 1_000,
        "ms" | "msec" | "millisecond" | "milliseconds" => 1_000_000,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND_NS,
        "m" | "min" | "mins" | "minute" | "minutes" => 60 * SECOND_NS,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600 * SECOND_NS,
        "d" | "day" | "days" => 86_400 * SECOND_NS,
        "w" | "wk" | "wks" | "week" | "weeks" => 7 * 86_400 * SECOND_NS,
        "mo" | "month" | "months" | "y" | "yr" | "yrs" | "year" | "years" => {
            return Err("months and years differ in length; count in days, such as 30d or 365d".into());
        }
        "" => return Err(format!("a number without a unit could be seconds or days; {EXAMPLES}")),
        _ => return Err(format!("{unit:?} is not a unit of time; {EXAMPLES}")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_in_any_case_and_spacing() {
        for (text, seconds) in [
            ("0", 0),
            ("7d", 604_800),
            ("7 Days", 604_800),
            ("1W", 604_800),
            ("90 MIN", 5400),
            ("1m", 60),
            ("1.5h", 5400),
            ("1H30M", 5400),
            ("1 hour, 30 minutes", 5400),
            ("2000ms", 2),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
    }

    #[test]
    fn doubtful_durations_are_refused_with_the_reason() {
        for (text, reason) in [
            ("1M", "minutes or months"),
            ("1 month", "count in days"),
            ("7", "without a unit"),
            ("1h30", "without a unit"),
            ("-7d", "negative"),
            ("1h -5m", "negative"),
            ("1,5h", "comma"),
            ("300000d", "too large"),
            ("200000d 200000d", "too large"),
            ("5 GB", "not a unit of time"),
            ("", "expected a number"),
        ] {
            assert!(duration(text).unwrap_err().contains(reason), "{text}");
        }
    }
}
