//! What OTTL costs a span of 15 attributes that is already decoded, and what it costs to compile.

#![allow(missing_docs, reason = "Criterion's macros make a public function")]

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use pipespan::{
    Batch, Processor,
    attributes::attribute,
    config::FromConfig,
    processors::{Filter, Transform},
    proto::Span,
    testing::batch_of,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SPANS: u64 = 100;

const EDIT: &str = r#"trace_statements:
  - set(span.attributes["ci.slow"], true) where span.end_time - span.start_time > Duration("50s")
  - set(span.name, Concat([span.attributes["key.3"], span.name], " "))
  - delete_key(span.attributes, "key.7")"#;
const MASK: &str = r#"trace_statements:
  - replace_all_patterns(span.attributes, "value", "token=\\w+", "token=****")"#;

fn spans() -> Batch {
    let span = |number: u64| {
        let mut attributes: Vec<_> =
            (0..13).map(|key| attribute(&format!("key.{key}"), format!("value {number} of {key}"))).collect();
        attributes.push(attribute("command", format!("deploy --token={number:x}")));
        attributes
            .push(attribute("http.target", if number.is_multiple_of(10) { "/healthz" } else { "/builds" }));
        Span {
            name: format!("step {number}"),
            end_time_unix_nano: number * 1_000_000_000,
            attributes,
            ..Default::default()
        }
    };
    batch_of((0..SPANS).map(span).collect())
}

fn measure<T: Processor + FromConfig>(criterion: &mut Criterion, name: &str, config: &str) {
    let (processor, batch) = (T::from_yaml(config).expect("a valid config"), spans());
    criterion.benchmark_group("ottl").throughput(Throughput::Elements(SPANS)).bench_function(
        name,
        |bencher| {
            let run = |batch: &mut Batch| processor.process(batch).expect("no statement fails");
            bencher.iter_batched_ref(|| batch.clone(), run, BatchSize::LargeInput);
        },
    );
}

fn ottl(criterion: &mut Criterion) {
    measure::<Filter>(
        criterion,
        "filter by exclude",
        "spans: {exclude: {match_type: strict, attributes: [{key: http.target, value: /healthz}]}}",
    );
    measure::<Filter>(
        criterion,
        "filter by condition",
        r#"trace_conditions: ['span.attributes["http.target"] == "/healthz"']"#,
    );
    measure::<Filter>(
        criterion,
        "filter by pattern",
        r#"trace_conditions: ['IsMatch(span.name, "^step \\d0$")']"#,
    );
    measure::<Transform>(criterion, "three edits", EDIT);
    measure::<Transform>(criterion, "mask values", MASK);
    criterion
        .bench_function("ottl/compile three edits", |bencher| bencher.iter(|| Transform::from_yaml(EDIT)));
}

criterion_group!(benches, ottl);
criterion_main!(benches);
