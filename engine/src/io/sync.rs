//! The primitives that the writer's threads share. They all come from here, so that a checker can put its
//! own in their place and choose the order in which the threads run.

pub use std::sync::atomic::{AtomicU64, AtomicUsize};
pub use std::sync::{Mutex, MutexGuard};
pub use std::thread::yield_now;

pub use super::futex::Bell;
pub use super::lock;
pub use super::thread::{join, spawn};

pub type JoinHandle = std::thread::JoinHandle<()>;
