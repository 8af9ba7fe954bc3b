//! `transform`: edits data with OTTL statements.

use pipespan_core::{
    Batch, Processor, Refusal, Signal,
    config::{ConfigError, FromConfig, Section},
};
use pipespan_ottl::{ErrorMode, Statements};

const LISTS: [(&str, Signal); 3] = [
    ("trace_statements", Signal::Traces),
    ("metric_statements", Signal::Metrics),
    ("log_statements", Signal::Logs),
];

/// The `transform` processor: runs `trace_statements`, `metric_statements` and `log_statements`.
pub struct Transform {
    lists: Vec<Statements>,
}

impl FromConfig for Transform {
    fn read(s: &mut Section<'_>) -> Result<Transform, ConfigError> {
        s.unsupported(&["profile_statements", "flatten", "flatten_data"])?;
        let (mode, mut lists) = (ErrorMode::read(s)?, Vec::new());
        for (key, signal) in LISTS {
            lists.extend(s.get_with(key, |list| Statements::read(list, signal, mode))?);
        }
        Ok(Transform { lists })
    }
}

impl Processor for Transform {
    fn process(&self, batch: &mut Batch) -> Result<(), Refusal> {
        self.lists.iter().try_for_each(|list| list.run(batch))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn each_list_edits_its_own_signal() {
        let config = r#"
trace_statements: ['set(span.attributes["by"], "traces")']
metric_statements: [{context: datapoint, statements: ['set(attributes["by"], "metrics")']}]
log_statements: ['set(log.attributes["by"], "logs")']"#;
        for mut batch in everywhere("x").map(|batch| run::<Transform>(config, batch)) {
            let by = format!("StringValue(\"{}\")", batch.signal());
            assert_eq!(format!("{:?}", batch.data_mut()).matches(&by).count(), 1);
        }
    }

    #[test]
    fn by_default_a_statement_that_fails_is_skipped() {
        let config = r#"trace_statements: ['set(span.name, 1)', 'set(span.attributes["b"], 2)']"#;
        assert_attributes::<Transform>(config, "a: 1", "a: 1, b: 2");
    }

    #[test]
    fn a_signal_with_no_statements_stays_encoded() {
        let mut batch = log("a", "");
        let bytes = batch.protobuf();
        let mut batch = run::<Transform>(r#"trace_statements: ['set(span.name, "a")']"#, batch);
        assert_eq!(batch.protobuf().as_ptr(), bytes.as_ptr());
    }
}
