//! The processors of pipespan.
//!
//! Depend on the `pipespan` crate, which re-exports the supported parts of this one.

mod actions;
mod attributes;
mod batch;
mod cicd;
mod filter;
mod matcher;
mod memory_limiter;
mod redaction;
mod resource;
mod sampler;
mod secrets;
#[cfg(test)]
mod testing;
mod transform;

pub use attributes::Attributes;
pub use cicd::Cicd;
pub use filter::Filter;
use pipespan_core::{
    Registry, Signal,
    config::{ConfigError, Pattern, Section, Setting},
};
pub use redaction::Redaction;
pub use resource::Resource;
pub use secrets::Secrets;
pub use transform::Transform;

/// Adds every processor of this crate.
pub fn register(registry: &mut Registry) {
    registry.processor::<Attributes>("attributes");
    registry.stage::<batch::Batch>("batch");
    registry.processor::<Cicd>("cicd");
    registry.processor::<Filter>("filter");
    registry.processor::<memory_limiter::MemoryLimiter>("memory_limiter");
    registry.processor::<sampler::Sampler>("probabilistic_sampler").only(&[Signal::Traces, Signal::Logs]);
    registry.processor::<Redaction>("redaction").masking();
    registry.processor::<Resource>("resource");
    registry.processor::<Secrets>("secrets").masking();
    registry.processor::<Transform>("transform");
}

/// The patterns under `key`. Unlike other lists, a lone one is not split at commas, which `{1,3}` has.
fn patterns(settings: &mut Section<'_>, key: &str) -> Result<Vec<Pattern>, ConfigError> {
    let patterns = settings.get_with(key, |list| list.each(Pattern::parse))?.unwrap_or_default();
    if patterns.iter().any(|pattern| pattern.as_str().is_empty()) {
        return Err(settings.error(key, "an empty pattern matches everything; remove it, or write `.*`"));
    }
    Ok(patterns)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_processor_is_registered() {
        let mut registry = pipespan_core::Registry::default();
        super::register(&mut registry);
        let names: Vec<_> = registry.types("processors").map(|factory| factory.name()).collect();
        assert_eq!(
            names.join(" "),
            "attributes batch cicd filter memory_limiter probabilistic_sampler redaction resource secrets transform"
        );
    }
}
