//! Numbers, durations and instants as Python programs give them. A refusal names the argument.

use std::time::Duration;

use firmlog::Moment;
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDateTime, PyDelta, PyFloat, PyString, PyTzInfo};

use crate::errors::OrRaise;
use crate::memory;

pub type Object<'py> = Bound<'py, PyAny>;
pub type Optional<'a, 'py> = Option<&'a Object<'py>>;

/// As nanoseconds this is in 1973. Any smaller number was more likely counted in another unit.
const LEAST_PLAIN_NS: u64 = 100_000_000_000_000_000;

/// Applies a conversion to an argument that may be `None`.
pub fn optional<'py, T>(
    name: &str,
    value: Option<&Object<'py>>,
    convert: fn(&str, &Object<'py>) -> PyResult<T>,
) -> PyResult<Option<T>> {
    value.filter(|value| !value.is_none()).map(|value| convert(name, value)).transpose()
}

pub fn wrong_type(name: &str, wanted: &str, value: &Object<'_>, advice: &str) -> PyErr {
    let given = value.get_type().name().map_or_else(|_| "that".to_owned(), |name| name.to_string());
    let separator = if advice.is_empty() { "" } else { "; " };
    PyTypeError::new_err(format!("{name} must be {wanted}, not {given}{separator}{advice}"))
}

/// A position, a count, a size or a mark.
pub fn natural(name: &str, value: &Object<'_>) -> PyResult<u64> {
    match value.extract() {
        Ok(number) if !value.is_instance_of::<PyBool>() => Ok(number),
        Err(error) if error.is_instance_of::<PyOverflowError>(value.py()) => {
            let complaint = if value.lt(0)? { "cannot be negative" } else { "must be below 2**64" };
            Err(PyValueError::new_err(format!("{name} is {value}, but {complaint}")))
        }
        _ => Err(wrong_type(name, "an integer", value, "")),
    }
}

pub fn flag(name: &str, value: &Object<'_>) -> PyResult<bool> {
    value.extract().map_err(|_| wrong_type(name, "True or False", value, ""))
}

pub fn text(name: &str, value: &Object<'_>) -> PyResult<String> {
    let text = value.cast::<PyString>().map_err(|_| wrong_type(name, "a str", value, ""))?;
    memory::copy_text(text.to_str()?).or_raise(value.py())
}

/// Seconds or a `timedelta`. Infinity is for ever.
pub fn duration(name: &str, value: &Object<'_>) -> PyResult<Duration> {
    let seconds: f64 = if value.is_instance_of::<PyDelta>() {
        value.call_method0("total_seconds")?.extract()?
    } else {
        let seconds = value.extract().ok().filter(|_| !value.is_instance_of::<PyBool>());
        seconds.ok_or_else(|| wrong_type(name, "seconds or a timedelta", value, ""))?
    };
    if seconds.is_nan() || seconds < 0.0 {
        return Err(PyValueError::new_err(format!("{name} is {seconds} seconds, but must be 0 or more")));
    }
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

/// A part of a whole: 0.5 is half.
pub fn share(name: &str, value: &Object<'_>) -> PyResult<f64> {
    match value.extract() {
        Ok(share) if (0.0..=1.0).contains(&share) => Ok(share),
        Ok(_) => Err(PyValueError::new_err(format!("{name} is {value}, but must lie between 0 and 1"))),
        Err(_) => Err(wrong_type(name, "a number between 0 and 1", value, "")),
    }
}

/// An aware `datetime` or integer nanoseconds since the Unix epoch.
pub fn instant_ns(name: &str, value: &Object<'_>) -> PyResult<i64> {
    const WANTED: &str = "an aware datetime or integer nanoseconds";
    if value.is_instance_of::<PyFloat>() {
        let advice = "a float has no clear unit and cannot hold nanoseconds, so use time.time_ns()";
        return Err(wrong_type(name, WANTED, value, advice));
    }
    if value.is_instance_of::<PyDateTime>() {
        return within_range(name, datetime_ns(name, value)?);
    }
    match value.extract() {
        Ok(ns) if !value.is_instance_of::<PyBool>() => plain_ns(name, ns),
        Err(error) if error.is_instance_of::<PyOverflowError>(value.py()) => within_range(name, i128::MAX),
        _ => Err(wrong_type(name, WANTED, value, "")),
    }
}

/// An instant, or a `timedelta` back from now.
pub fn moment(name: &str, value: &Object<'_>) -> PyResult<Moment> {
    if value.is_instance_of::<PyDelta>() {
        return duration(name, value).map(Moment::Ago);
    }
    instant_ns(name, value).map(Moment::At)
}

/// A number that came without a unit. Zero is the same in all of them.
pub fn plain_ns(name: &str, ns: i64) -> PyResult<i64> {
    if (1..LEAST_PLAIN_NS).contains(&ns.unsigned_abs()) {
        return Err(PyValueError::new_err(format!(
            "{name} is {ns}, which looks like seconds, milliseconds or microseconds; \
             give nanoseconds since 1970, as time.time_ns() does, or an aware datetime"
        )));
    }
    within_range(name, ns.into())
}

pub fn within_range(name: &str, ns: i128) -> PyResult<i64> {
    let ns = i64::try_from(ns).ok().filter(|&ns| ns != firmlog::NO_TIMESTAMP);
    ns.ok_or_else(|| PyValueError::new_err(format!("{name} must lie between the years 1678 and 2261")))
}

/// Counts in integers, since `datetime.timestamp` rounds.
fn datetime_ns(name: &str, when: &Object<'_>) -> PyResult<i128> {
    if when.call_method0("utcoffset")?.is_none() {
        return Err(PyValueError::new_err(format!(
            "{name} is a naive datetime, which could be local time or UTC; \
             give it a time zone, as datetime.now(timezone.utc) does"
        )));
    }
    let py = when.py();
    let since_epoch = when.sub(PyDateTime::new(py, 1970, 1, 1, 0, 0, 0, 0, Some(&*PyTzInfo::utc(py)?))?)?;
    // Only the subclass that pandas has counts nanoseconds.
    let units = [
        ("days", 86_400_000_000_000),
        ("seconds", 1_000_000_000),
        ("microseconds", 1000),
        ("nanoseconds", 1),
    ];
    units.into_iter().try_fold(0, |sum, (unit, unit_ns): (_, i128)| {
        let count: i64 = since_epoch.getattr_opt(unit)?.map_or(Ok(0), |count| count.extract())?;
        Ok(sum + i128::from(count) * unit_ns)
    })
}
