//! The id window and the compression.

use firmlog::Status;
use serde_json::{Value, json};

use super::Row;
use crate::terminal::{self, counted, size};

pub fn rows(status: &Status) -> [Row; 2] {
    let effect = status.compression_ratio().map_or(String::new(), |ratio| {
        format!(
            ", ratio {ratio:.1}: {} went from {} to {}",
            counted(status.compressed_segments, "segment"),
            size(status.uncompressed_bytes),
            size(status.compressed_bytes)
        )
    });
    [
        ("id window", terminal::duration(status.id_window)),
        ("compression", format!("{}{effect}", status.compression)),
    ]
}

pub fn json(status: &Status) -> [(&'static str, Value); 6] {
    [
        ("id_window_seconds", json!(status.id_window.as_secs_f64())),
        ("compression", json!(status.compression.to_string())),
        ("compression_ratio", json!(status.compression_ratio())),
        ("compressed_segments", json!(status.compressed_segments)),
        ("compressed_bytes", json!(status.compressed_bytes)),
        ("uncompressed_bytes", json!(status.uncompressed_bytes)),
    ]
}
