//! Decimal numbers without floating point, which would round large sizes.

pub const TOO_LARGE: &str = "that is too large";
/// Keeps every product of a number and its unit within 128 bits.
const MAX_DECIMALS: usize = 18;

pub struct Decimal {
    whole: u64,
    numerator: u128,
    denominator: u128,
}

impl Decimal {
    /// Takes the number that `text` starts with, and returns the rest without leading space.
    pub fn split_off(text: &str) -> Result<(Self, &str), String> {
        if text.starts_with(['-', '\u{2212}']) {
            return Err("it cannot be negative".into());
        }
        let end = text.find(|c: char| !c.is_ascii_digit() && !"._".contains(c)).unwrap_or(text.len());
        let (digits, rest) = (text[..end].replace('_', ""), &text[end..]);
        if rest.strip_prefix(',').is_some_and(|after| after.starts_with(|c: char| c.is_ascii_digit())) {
            return Err("a comma could mark thousands or decimals; write 1500 or 1.5".into());
        }
        let (whole, decimals) = digits.split_once('.').unwrap_or((&digits, ""));
        if whole.len() + decimals.len() == 0 || decimals.contains('.') {
            return Err("expected a number".into());
        }
        if decimals.len() > MAX_DECIMALS {
            return Err(format!("a number has at most {MAX_DECIMALS} decimals"));
        }
        let value = |digits: &str| format!("0{digits}").parse::<u64>().map_err(|_| TOO_LARGE);
        let number = Self {
            whole: value(whole)?,
            numerator: value(decimals)?.into(),
            denominator: 10_u128.pow(decimals.len() as u32),
        };
        Ok((number, rest.trim_start()))
    }

    /// The product, rounded down.
    pub fn times(&self, unit: u64) -> Result<u64, String> {
        let unit = u128::from(unit);
        let product = u128::from(self.whole) * unit + self.numerator * unit / self.denominator;
        product.try_into().map_err(|_| TOO_LARGE.into())
    }

    /// Whether it was typed without decimals. `1.000` was not: it may be meant as a thousand.
    pub fn is_whole(&self) -> bool {
        self.denominator == 1
    }
}

/// A position or a count.
pub fn whole_number(text: &str) -> Result<u64, String> {
    match Decimal::split_off(text.trim())? {
        (number, "") if number.is_whole() => Ok(number.whole),
        _ => Err("expected a whole number, such as 1000".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_reach_64_bits() {
        for (text, number) in [("0", 0), (" 1_000 ", 1000), ("18446744073709551615", u64::MAX)] {
            assert_eq!(whole_number(text), Ok(number));
        }
    }

    #[test]
    fn other_numbers_are_refused_with_the_reason() {
        for (text, reason) in [
            ("-1", "negative"),
            ("18446744073709551616", "too large"),
            ("1,000", "comma"),
            ("1.000", "whole number"),
            ("1e3", "whole number"),
            ("1.2.3", "expected a number"),
            ("", "expected a number"),
        ] {
            assert!(whole_number(text).unwrap_err().contains(reason), "{text}");
        }
    }
}
