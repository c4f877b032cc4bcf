//! Random programs of forks, pairs and loops give the result of a plain recursion.

use std::pin::Pin;

use fiberize::cores::{self, Cores, both, fork};
use fiberize::time::timeout;
use fiberize::{JoinError, checkpoint, current, run, spawn, yield_now};
use futures_util::future::join_all;

use crate::support::{finish, is_full_size};

/// The seeds of the parts that the program `seed` consists of.
fn parts(seed: u64, depth: u32) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..if depth == 0 { 0 } else { random.usize(2..4) }).map(|_| random.u64(..)).collect()
}

fn combine(seed: u64, results: impl IntoIterator<Item = u64>) -> u64 {
    results.into_iter().fold(seed, |total, result| total.wrapping_mul(31).wrapping_add(result))
}

fn serial(seed: u64, depth: u32) -> u64 {
    combine(seed, parts(seed, depth).into_iter().map(|part| serial(part, depth - 1)))
}

fn parallel(seed: u64, depth: u32) -> Pin<Box<dyn Future<Output = u64>>> {
    Box::pin(async move {
        match seed >> 8 & 31 {
            0 => yield_now().await,
            1 => drop(current()),
            2 => spawn(checkpoint()).await.detach(),
            3 => {
                let endless = fork(std::future::pending::<()>).await;
                endless.cancel();
                assert!(matches!(endless.await, Err(JoinError::Cancelled)));
            }
            4 => assert!(fork(async || std::panic::resume_unwind(Box::new(()))).await.await.is_err()),
            _ => {}
        }
        let (parts, way) = (parts(seed, depth), seed % 8);
        if let (0, &[first, second]) = (way, &parts[..]) {
            let (first, second) = both(move || parallel(first, depth - 1), move || parallel(second, depth - 1)).await;
            return combine(seed, [first, second]);
        }
        if way == 1 && depth < 3 {
            return combine(seed, cores::map(parts, move |part| serial(part, depth - 1)).await);
        }
        let mut forks = Vec::new();
        for part in parts {
            forks.push(fork(move || run(parallel(part, depth - 1))).await);
        }
        let mut results = Vec::new();
        match way {
            2 => results = join_all(forks).await,
            3 => results = fork(|| join_all(forks)).await.await.unwrap(),
            4 => results = timeout(std::time::Duration::from_secs(3600), join_all(forks)).await.unwrap(),
            5 => {
                for fork in forks {
                    results.push(fork.await);
                }
            }
            _ => {
                while let Some(fork) = forks.pop() {
                    results.insert(0, fork.await);
                }
            }
        }
        combine(seed, results.into_iter().map(Result::unwrap))
    })
}

#[test]
fn random_programs_give_the_serial_result() {
    for threads in [1, 2, 8] {
        for reductions in [3, 50, 2000] {
            let options = Cores::builder().threads(threads);
            let cores = options.executor(move |_, options| options.reductions_per_turn(reductions)).build().unwrap();
            for seed in 0..if is_full_size() { 12 } else { 4 } {
                assert_eq!(cores.block_on(move || parallel(seed, 7)), serial(seed, 7), "seed {seed}");
            }
            assert_eq!(cores.shutdown(std::time::Duration::MAX), Ok(()));
        }
    }
    assert_eq!(finish(parallel(1, 5)), serial(1, 5));
}
