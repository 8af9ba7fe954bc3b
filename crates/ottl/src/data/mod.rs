//! How statements reach the data.

mod codecs;
mod fields;
mod frame;
mod metric_fields;
mod path;
mod walk;

pub(crate) use fields::{fields_of, is_lacking};
pub(crate) use frame::{Frame, Scratch};
pub(crate) use path::Path;
pub(crate) use walk::{Fate, marks, sift, visit};
