//! Observers, the long-step report, and counters.

use std::time::Duration;

use fiberize::inspect::Event;
use fiberize::time::sleep;
use fiberize::{Builder, checkpoint, current, park, run, run_borrowed, spawn, unpark, yield_now};

use crate::support::{Log, Rig, Tally, ms, test, us, with};

#[test]
fn every_slice_turn_and_syscall_is_seen_once_with_its_line() {
    let log = Log::default();
    let (seen, first_line) = (log.clone(), line!() + 12);
    let mut rig = Rig::with(|builder, _| {
        builder.observe(move |observation| match observation.event {
            Event::SliceBegan { .. } => seen.push("["),
            Event::SliceEnded { status, .. } => seen.push(format!("{status:?} ]")),
            Event::TurnBegan { .. } => seen.push("("),
            Event::TurnEnded { fiber, .. } => seen.push(if fiber.is_finished() { "end )" } else { ")" }),
            Event::Syscall { call, site, .. } => seen.push(format!("{call} {}", site.line().wrapping_sub(first_line))),
            _ => unreachable!(),
        })
    });
    rig.spawn(async {
        run(async {}).await;
        run_borrowed(async {}).await;
        let child = spawn(async {}).await;
        child.await.unwrap();
        unpark(&current()).await;
        park().await;
        checkpoint().await;
        sleep(ms(0)).await;
    })
    .detach();
    rig.run_for(ms(1));
    let expected = "[ ( run 0 run 1 spawn 2 join 3 ) ( end ) ( unpark 4 park 5 checkpoint 6 sleep 7 end ) Done ]";
    assert_eq!(log.take().replace(',', ""), expected);
}

#[test]
fn one_slow_fiber_in_a_hundred_gives_one_report() {
    let reports = Log::default();
    let log = reports.clone();
    let mut rig = Rig::with(|builder, clock| {
        let clock = clock.clone();
        builder.on_long_step(ms(4), move |step| {
            let (site, end) = (step.fiber.spawn_site(), step.ended_at.unwrap());
            log.push(format!("{:?} {} {:?} {}", step.fiber.name(), site.line(), step.duration, end.line()));
            // The hook's own time is nobody's step.
            clock.advance(ms(5));
        })
    });
    let line = line!();
    for number in 0..100 {
        let clock = rig.clock.clone();
        let job = async move {
            clock.advance(if number == 50 { ms(40) } else { us(10) });
            checkpoint().await;
        };
        Builder::new().name(format!("job {number}")).spawn_on(&rig.spawner(), job).detach();
    }
    assert_eq!(rig.worst_overshoot(ms(4)), us(41_500));
    assert_eq!(reports.take(), format!(r#"Some("job 50") {} 40ms {}"#, line + 7, line + 5));
}

#[test]
fn a_long_step_that_no_syscall_ends_is_reported_too() {
    let reports = Log::default();
    let log = reports.clone();
    let mut rig = Rig::with(|builder, _| builder.on_long_step(ms(1), move |step| log.push(step)));
    let clock = rig.clock.clone();
    rig.finish(async move { clock.advance(ms(2)) });
    assert!(reports.take().ends_with("took 2.0ms in one step"));
}

#[test]
fn the_line_of_a_loop_is_the_users() {
    let reports = Log::default();
    let log = reports.clone();
    let mut rig = Rig::with(|builder, _| {
        builder
            .on_long_step(ms(1), move |step| log.push(format!("{:?} {}", step.overrun, step.ended_at.unwrap().file())))
    });
    let clock = rig.clock.clone();
    rig.finish(fiberize::compute::iter(0..1).for_each(move |_| clock.advance(ms(3))));
    assert_eq!(reports.take(), format!("2ms {}", file!()));
}

#[test]
fn a_deep_return_or_cancel_is_many_short_steps() {
    async fn down(depth: usize, clock: fiberize::ManualClock) {
        let later = clock.clone();
        let _slow = crate::support::on_drop(move || later.advance(Duration::from_nanos(100)));
        if depth == 0 { park().await } else { run(down(depth - 1, clock)).await }
    }
    for end in [fiberize::Fiber::unpark, fiberize::Fiber::cancel] {
        let mut rig = Rig::with(|builder, _| builder.on_long_step(us(200), |step| panic!("{step}")));
        let fiber = rig.spawn(down(10_000, rig.clock.clone())).fiber();
        rig.settle();
        end(&fiber);
        assert_eq!(rig.settle(), fiberize::Status::Done);
    }
}

#[test]
fn an_observer_that_owns_a_spawner_is_dropped_with_the_executor() {
    let (drops, shelf) = (Tally::default(), crate::support::Shelf::new());
    let owned = (drops.guard(), shelf.clone());
    let rig = Rig::with(|builder, _| {
        builder.observe(move |_| {
            let _kept = &owned;
        })
    });
    shelf.put(rig.spawner());
    drop((shelf, rig));
    assert_eq!(drops.get(), 1);
}

#[test]
fn counters_describe_each_slice_and_add_up() {
    for is_observed in [false, true] {
        let mut rig = Rig::with(|builder, _| if is_observed { builder.observe(|_| {}) } else { builder });
        rig.spawn(rig.busy(us(300), &Tally::default())).detach();
        rig.run_for(ms(1));
        let first = rig.last_slice();
        assert_eq!((first.steps, first.turns, first.time, first.overshoot), (4, 2, us(1200), us(200)));
        rig.step();
        let all = rig.totals();
        assert_eq!((all.slices, all.steps, all.turns, all.time), (2, 5, 3, us(1500)));
        assert_eq!((all.overshoot, all.worst_overshoot), (us(500), us(300)));
    }
}

#[test]
fn an_observer_changes_no_order() {
    let orders = [false, true].map(|is_observed| {
        let mut rig = Rig::with(|builder, _| {
            if is_observed { builder.reductions_per_turn(3).observe(|_| {}) } else { builder.reductions_per_turn(3) }
        });
        let log = Log::default();
        rig.spawn(with!(log => for _ in 0..9 { log.push('a'); checkpoint().await })).detach();
        rig.spawn(with!(log => for _ in 0..9 { log.push('b'); yield_now().await })).detach();
        rig.settle();
        log.take()
    });
    assert_eq!(orders[0], orders[1]);
}

#[cfg(panic = "unwind")]
#[test]
fn an_observers_panic_leaves_through_the_slice_and_harms_no_fiber() {
    let mut rig = Rig::with(|builder, _| builder.observe(|_| panic!("observer")));
    let mut answer = rig.spawn(crate::support::fib(3));
    assert_eq!(crate::support::panic_of(|| rig.run_for(ms(1))), "observer");
    assert_eq!(crate::support::result(&mut answer), 2);
}

#[cfg(all(feature = "tracing", not(target_family = "wasm")))]
#[test]
fn with_tracing_a_fibers_events_carry_its_name() {
    use std::io::Read;
    let (mut reader, writer) = std::io::pipe().unwrap();
    let subscriber =
        tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(std::sync::Arc::new(writer));
    tracing::subscriber::with_default(subscriber.finish(), || {
        let mut rig = Rig::with(|builder, _| builder.observe(fiberize::inspect::to_tracing()));
        let job = async {
            checkpoint().await;
            tracing::info!("inside");
        };
        Builder::new().name("indexer").spawn_on(&rig.spawner(), job).detach();
        tracing::info_span!("hosts_own").in_scope(|| rig.settle());
        tracing::info!("outside");
    });
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    let lines = text
        .lines()
        .map(|line| (line.contains("slice{") && line.contains(r#"name="indexer""#), line.contains("call=checkpoint")));
    assert_eq!(Vec::from_iter(lines), [(true, true), (true, false), (false, false)], "{text}");
    assert!(text.contains(".1 call=checkpoint") && !text.contains("hosts_own"), "{text}");
}
