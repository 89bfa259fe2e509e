//! Starts a table again in a new generation.

pub(crate) mod corrections;
pub(crate) mod full_refresh;
pub(crate) mod risks;
