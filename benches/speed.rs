//! The cost of each operation: `cargo bench --bench speed`. One element is one operation.

mod workloads;

use criterion::{Criterion, SamplingMode, Throughput};

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut group = criterion.benchmark_group("kernel");
    for workload in workloads::kernel::WORKLOADS {
        group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(workload.operations));
        group.bench_function(workload.name, |bencher| {
            bencher.iter_custom(|repeats| (0..repeats).map(|_| (workload.run)()).sum());
        });
    }
    group.finish();
    criterion.final_summary();
}
