//! Source files: where they are, and how they are read.

pub mod drift;
pub mod locale;
pub mod location;
pub mod object;
pub mod options;
pub mod source;
