//! Freeze GPU benchmark numbers into a signed bundle, re-run it, and learn what held.

mod error;
mod manifest;
mod readers;
mod record;
mod units;
