//! Processor `cicd_runs`: puts the pieces of a CI run together, and writes what follows from them on its spans.
//!
//! Depend on the `pipespan` crate, which re-exports the supported parts of this one.
//!
//! An arrival only stores spans and sets when their bucket is due. A due bucket is then worked out afresh from
//! all that it holds: `sort` finds each span's run, `plan` what goes out now, and `complete` the answers. So
//! the result cannot depend on the order of arrival, and a release that was interrupted is simply done again.

mod bitbucket;
mod complete;
mod config;
mod critical_path;
mod deployments;
mod flaky;
mod held;
mod plan;
mod policy;
mod record;
mod release;
mod results;
mod sort;
mod stage;
mod worker;

use pipespan_core::{Registry, Signal};

/// Adds `cicd_runs` to a registry.
pub fn register(registry: &mut Registry) {
    registry.stage::<config::CicdRuns>("cicd_runs").only(&[Signal::Traces]);
}

#[cfg(test)]
mod tests;
