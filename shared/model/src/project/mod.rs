//! A project's spec and settings, the stage that it is bound to, and what a run is asked to do.

pub mod binding;
pub mod control;
pub mod settings;
pub mod spec;
