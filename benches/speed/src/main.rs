//! The cost of each operation: `cargo bench -p speed`. One element is one operation.

mod compute;
#[path = "../../../examples/interpreter/eval.rs"]
mod eval;
mod interpreter;
#[path = "../../../examples/interpreter/parser.rs"]
mod parser;
#[path = "../../workloads/mod.rs"]
mod workloads;

use criterion::{Criterion, SamplingMode, Throughput};

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    for (name, workloads) in [
        ("kernel", workloads::kernel::WORKLOADS),
        ("compute", compute::WORKLOADS),
        ("interpreter", interpreter::WORKLOADS),
        ("actors", workloads::actors::WORKLOADS),
        ("parallel", workloads::parallel::WORKLOADS),
    ] {
        let mut group = criterion.benchmark_group(name);
        for workload in workloads {
            group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(workload.operations));
            group.bench_function(workload.name, |bencher| {
                bencher.iter_custom(|repeats| (0..repeats).map(|_| (workload.run)()).sum());
            });
        }
        group.finish();
    }
    criterion.final_summary();
}
