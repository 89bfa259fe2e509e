//! Dates, times and intervals: their arithmetic, and how they are read and written.

pub mod calendar;
pub mod interval;
pub mod parse_time;
pub mod pattern;
