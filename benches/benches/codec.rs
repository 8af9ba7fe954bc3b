//! OTLP's encodings, on a request of 100 spans.

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use pipespan::{Batch, Signal, json};
use pipespan_harness::varied_spans;

fn codec(criterion: &mut Criterion) {
    let structs = varied_spans(1, 100);
    let (bytes, text) = (structs.clone().protobuf(), json::encode(structs.clone()));
    let checked = Batch::from_protobuf(Signal::Traces, bytes.clone()).unwrap();
    let mut group = criterion.benchmark_group("codec");
    group.throughput(Throughput::Elements(100));
    group.bench_function("read JSON", |b| b.iter(|| json::decode(Signal::Traces, text.as_bytes()).unwrap()));
    group.bench_function("write JSON", |b| b.iter(|| json::encode(checked.clone())));
    group.bench_function("check protobuf", |b| {
        b.iter(|| Batch::from_protobuf(Signal::Traces, bytes.clone()).unwrap())
    });
    group.bench_function("protobuf to structs", |b| b.iter(|| checked.clone().into_data()));
    group.bench_function("structs to protobuf", |b| {
        b.iter_batched(|| structs.clone(), |mut batch| batch.protobuf(), BatchSize::SmallInput)
    });
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

criterion_group!(benches, codec);
criterion_main!(benches);
