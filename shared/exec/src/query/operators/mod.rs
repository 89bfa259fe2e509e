//! One file for each relational operator.

mod aggregate;
pub mod distinct;
mod expect;
mod generate;
mod join;
pub mod sort;
mod steps;
pub mod subquery;
mod window;
