//! The archive, on real files and a real S3 server.

mod folding;
mod place;
