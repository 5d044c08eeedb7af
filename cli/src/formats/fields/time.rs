//! Timestamps as other programs write them into JSON.

use clap::ValueEnum;

use crate::values;

/// No spelling of a time is longer.
pub const TEXT_BYTES: usize = 200;
/// A count of seconds since 1970 has this many digits from September 2001 until after 2261.
const SECOND_DIGITS: i64 = 10;

#[derive(Clone, Copy, ValueEnum)]
pub enum Unit {
    #[value(alias = "seconds")]
    S,
    #[value(alias = "milliseconds")]
    Ms,
    #[value(alias = "microseconds")]
    Us,
    #[value(alias = "nanoseconds")]
    Ns,
}

impl Unit {
    /// The unit is 10 to this power nanoseconds.
    fn power(self) -> i64 {
        match self {
            Self::S => 9,
            Self::Ms => 6,
            Self::Us => 3,
            Self::Ns => 0,
        }
    }
}

/// Nanoseconds since 1970. A number may come from a string, as 64-bit numbers often do in JSON.
pub fn from_text(text: &str, unit: Option<Unit>) -> Result<i64, String> {
    match Number::parse(text) {
        Some(number) => number.nanoseconds(unit.map_or_else(|| number.evident_unit(), Ok)?),
        None => values::written_instant_ns(text),
    }
}

/// A decimal number, kept as digits because floating point cannot hold nanoseconds since 1970.
struct Number {
    is_negative: bool,
    /// Without leading zeros.
    digits: String,
    /// How many digits stand before the decimal point, once the exponent is applied.
    whole_digits: i64,
}

impl Number {
    fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix('-').unwrap_or(mantissa);
        let (whole, decimals) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all = || whole.chars().chain(decimals.chars());
        if whole.is_empty() || !all().all(|digit| digit.is_ascii_digit()) {
            return None;
        }
        let digits: String = all().skip_while(|&digit| digit == '0').collect();
        let whole_digits =
            digits.len() as i64 - decimals.len() as i64 + i64::from(exponent.parse::<i16>().ok()?);
        Some(Self { is_negative: unsigned.len() < mantissa.len(), digits, whole_digits })
    }

    /// The one unit in which this is a time after September 2001. In each smaller unit it lies in January 1970.
    fn evident_unit(&self) -> Result<Unit, String> {
        let fits = |unit: &&Unit| self.whole_digits + unit.power() == SECOND_DIGITS + Unit::S.power();
        let unit = Unit::value_variants().iter().find(fits).filter(|_| !self.is_negative);
        unit.copied().ok_or_else(|| {
            "that number could be seconds, milliseconds, microseconds or nanoseconds since 1970; say which with \
             --timestamp-unit s, ms, us or ns"
                .into()
        })
    }

    /// Parts of a nanosecond are dropped.
    fn nanoseconds(&self, unit: Unit) -> Result<i64, String> {
        let places = usize::try_from(self.whole_digits + unit.power()).unwrap_or(0);
        let mut digits = self.digits.bytes().chain(std::iter::repeat(b'0')).take(places);
        let ns = digits.try_fold(0_i64, |ns, digit| ns.checked_mul(10)?.checked_add((digit - b'0').into()));
        let ns = ns.ok_or_else(|| format!("{}; check --timestamp-unit", values::OUT_OF_RANGE))?;
        Ok(if self.is_negative { -ns } else { ns })
    }
}
