//! Sizes: `4096`, `64MiB`, `1.5 GB`.

use super::number::Decimal;

pub fn size_bytes(text: &str) -> Result<u64, String> {
    let (number, unit) = Decimal::split_off(text.trim())?;
    let unit_bytes = unit_bytes(&unit.to_lowercase())
        .ok_or_else(|| format!("{unit:?} is not a unit of size; write it like 4096, 64MiB or 1.5 GB"))?;
    if unit_bytes == 1 && !number.is_whole() {
        return Err("a size with decimals needs a unit, as in 1.5 GB".into());
    }
    number.times(unit_bytes)
}

fn unit_bytes(unit: &str) -> Option<u64> {
    const PREFIXES: [(&str, &str, &str); 5] = [
        ("k", "kilo", "kibi"),
        ("m", "mega", "mebi"),
        ("g", "giga", "gibi"),
        ("t", "tera", "tebi"),
        ("p", "peta", "pebi"),
    ];
    if matches!(unit, "" | "b" | "byte" | "bytes") {
        return Some(1);
    }
    let spelled_out = unit.strip_suffix("bytes").or(unit.strip_suffix("byte"));
    PREFIXES.into_iter().zip(1..).find_map(|((letter, decimal, binary), power)| {
        let after_letter = unit.strip_prefix(letter)?;
        if after_letter == "b" || spelled_out == Some(decimal) {
            return Some(1000_u64.pow(power));
        }
        // A letter alone is binary, as it is for dd, truncate and systemd.
        (matches!(after_letter, "" | "i" | "ib") || spelled_out == Some(binary)).then(|| 1024_u64.pow(power))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_in_any_case_and_spacing() {
        for (text, bytes) in [
            ("0", 0),
            ("12 bytes", 12),
            ("64MiB", 64 << 20),
            ("64\u{a0}mib", 64 << 20),
            ("1m", 1 << 20),
            ("1M", 1 << 20),
            ("2Gi", 2 << 30),
            ("1.5 GB", 1_500_000_000),
            (".5kb", 500),
            ("3 Megabytes", 3_000_000),
            ("1 kibibyte", 1024),
            ("16383.999999999999999999 PiB", u64::MAX),
        ] {
            assert_eq!(size_bytes(text), Ok(bytes), "{text}");
        }
    }

    #[test]
    fn doubtful_sizes_are_refused_with_the_reason() {
        for (text, reason) in [
            ("-1MiB", "negative"),
            ("16384 PiB", "too large"),
            ("1,5 GB", "comma"),
            ("1.5", "needs a unit"),
            ("5 min", "not a unit of size"),
            ("MiB", "expected a number"),
        ] {
            assert!(size_bytes(text).unwrap_err().contains(reason), "{text}");
        }
    }
}
