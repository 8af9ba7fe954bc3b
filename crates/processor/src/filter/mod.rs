//! `filter`: drops data, by OTTL conditions or by `include` and `exclude` blocks.

mod blocks;
#[cfg(test)]
mod tests;

use blocks::Blocks;
use pipespan_core::{
    Batch, Processor, Refusal, Signal,
    config::{ConfigError, FromConfig, Section},
};
use pipespan_ottl::{Conditions, ErrorMode, Level};

/// Each signal, the key of its list of conditions, and the older lists under its own name.
type Form = (Signal, &'static str, &'static [(&'static str, Level)]);

const RESOURCE: (&str, Level) = ("resource", Level::Resource);
const FORMS: [Form; 3] = [
    (Signal::Traces, "trace_conditions", &[RESOURCE, ("span", Level::Span), ("spanevent", Level::SpanEvent)]),
    (
        Signal::Metrics,
        "metric_conditions",
        &[RESOURCE, ("metric", Level::Metric), ("datapoint", Level::DataPoint)],
    ),
    (Signal::Logs, "log_conditions", &[RESOURCE, ("log_record", Level::Log)]),
];

/// The `filter` processor: drops what a condition matches, or keeps what matches `include` and not `exclude`.
pub struct Filter {
    conditions: Vec<Conditions>,
    blocks: Vec<Blocks>,
}

impl FromConfig for Filter {
    fn read(s: &mut Section<'_>) -> Result<Filter, ConfigError> {
        s.unsupported(&["profiles", "profile_conditions"])?;
        let (mode, mut filter) = (ErrorMode::read(s)?, Filter { conditions: Vec::new(), blocks: Vec::new() });
        for (signal, key, older) in FORMS {
            let read = |s: &mut Section<'_>, key, level| {
                let list = s.get_with(key, |list| Conditions::read(list, signal, level, mode))?;
                Ok(list.filter(|list| !list.is_empty()))
            };
            let by_level = |s: &mut Section<'_>| {
                let lists = older.iter().filter_map(|(key, level)| read(s, *key, Some(*level)).transpose());
                Ok((lists.collect::<Result<Vec<_>, _>>()?, Blocks::read(s, signal)?))
            };
            let (lists, mut blocks) =
                s.get_with(signal.name(), |item| item.section(by_level))?.unwrap_or_default();
            let list = read(s, key, None)?;
            if signal == Signal::Traces {
                blocks = s.nested("spans", Blocks::of_spans)?;
                if list.is_some() && blocks.take().is_some() {
                    s.warn("spans", "ignored, as in the Go collector, because `trace_conditions` is set");
                }
            }
            if usize::from(list.is_some()) + usize::from(!lists.is_empty()) + usize::from(blocks.is_some())
                > 1
            {
                return Err(s.error(
                    signal.name(),
                    format_args!(
                        "use one of `{key}`, the lists under `{signal}`, and `include` with `exclude`; \
                    a second filter can have another"
                    ),
                ));
            }
            filter.conditions.extend(lists.into_iter().chain(list));
            filter.blocks.extend(blocks);
        }
        Ok(filter)
    }
}

impl Processor for Filter {
    fn process(&self, batch: &mut Batch) -> Result<(), Refusal> {
        self.blocks.iter().for_each(|blocks| blocks.apply(batch));
        self.conditions.iter().try_for_each(|conditions| conditions.drop_matches(batch))
    }
}
