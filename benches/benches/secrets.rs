//! The `secrets` processor, on a request of 100 spans of which a few hold a token.

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use pipespan::{Processor, processors::Secrets};
use pipespan_harness::varied_spans;

fn secrets(criterion: &mut Criterion) {
    let (secrets, batch) = (Secrets::default(), varied_spans(1, 100));
    criterion.benchmark_group("secrets").throughput(Throughput::Elements(100)).bench_function("spans", |b| {
        b.iter_batched_ref(|| batch.clone(), |batch| secrets.process(batch).unwrap(), BatchSize::SmallInput)
    });
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

criterion_group!(benches, secrets);
criterion_main!(benches);
