//! The words that every other crate shares: names, types, values, typed plans, the dataset graph, the spec and errors.
//!
//! This crate reaches no service and knows neither Polars nor AWS.

mod binding;
mod control;
mod digest;
mod drift;
mod error;
mod expr;
mod increment;
mod job;
mod layout;
mod lineage;
mod locale;
mod location;
mod name;
mod object;
mod options;
mod pipeline;
mod plan;
mod settings;
mod source;
mod spec;
mod storable;
mod time;
mod types;
mod value;
mod zone;

pub use binding::Bindings;
pub use control::Control;
pub use digest::Digest;
pub use drift::Drift;
pub use error::{Error, ErrorKind, Origin, Result, nearest};
pub use expr::{
    AggregateCall, Bound, CastMode, Expr, ExprKind, Frame, FunctionRef, SortKey, Subquery, SubqueryKind, WindowCall,
};
pub use increment::Increment;
pub use job::{
    CompareJob, Evolution, Evolve, Feed, FileRead, Moment, Overlap, Prefix, Produced, Reads, RejectedTarget, RunJob,
    StageJob, StageStep, Staged, Target,
};
pub use layout::{ColumnStats, DataFile, FieldIds, Layout, Rows, widened};
pub use lineage::{ColumnLineage, Computed, Lineage, Logic};
pub use locale::NumberStyle;
pub use location::Location;
pub use name::{TableName, same_name};
pub use object::{Body, ObjectInfo};
pub use options::{Format, HeaderRule, LONGEST_SEPARATOR, Mode, Overwrite, ReadOptions};
pub use pipeline::{Blocked, Dataset, DatasetKind, Flow, Merge, Pipeline, Sink};
pub use plan::{Expectation, Input, JoinKind, Node, OnViolation, Plan, Step};
pub use settings::Settings;
pub use source::{FileSource, PathPattern, SourceSchema};
pub use spec::Spec;
pub use storable::{MOST_NESTING, made_storable, repeated_path};
pub use time::Timestamp;
pub use types::{Field, Type, find_field};
pub use value::{Text, Value};
pub use zone::Zone;
