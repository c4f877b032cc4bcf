use fiberize::inspect::Trace;
use fiberize::{Builder, park};
use serde_json::Value;

use crate::support::{Rig, Tally, ms, test, us};

fn events(trace: &Trace) -> Vec<Value> {
    let mut json = Vec::new();
    trace.write_json(&mut json).unwrap();
    serde_json::from_slice::<Value>(&json).unwrap()["traceEvents"].as_array().unwrap().clone()
}

fn timeline(trace: &Trace) -> Vec<(String, f64, Option<f64>)> {
    let entry = |event: &Value| Some((event["name"].as_str()?.into(), event["ts"].as_f64()?, event["dur"].as_f64()));
    events(trace).iter().filter_map(entry).collect()
}

fn traced(trace: &Trace) -> Rig {
    Rig::with(|builder, _| builder.observe(trace.recorder()))
}

#[test]
fn slices_hold_turns_and_mark_their_deadlines() {
    let trace = Trace::new(100);
    assert_eq!(timeline(&trace), []);
    let mut rig = traced(&trace);
    Builder::new().name("busy").spawn_on(&rig.spawner(), rig.busy(us(300), &Tally::default())).detach();
    rig.run_for(ms(1));
    let expected = [
        ("slice", 0.0, Some(1200.0)),
        ("busy", 0.0, Some(600.0)),
        ("busy", 600.0, Some(600.0)),
        ("deadline", 1000.0, None),
    ];
    assert_eq!(timeline(&trace), expected.map(|(name, start, length)| (name.to_owned(), start, length)));
}

#[test]
fn a_name_stays_text_and_each_executor_has_a_track() {
    let (trace, name) = (Trace::new(100), "\"},{\\ \n\0\u{1f}\u{7f}é😀</script>");
    for mut rig in [traced(&trace), traced(&trace)] {
        Builder::new().name(name).spawn_on(&rig.spawner(), park()).detach();
        rig.settle();
    }
    let tracks = |wanted: &str| {
        let found = events(&trace).into_iter().filter(|event| event["name"] == wanted);
        std::collections::BTreeSet::from_iter(found.map(|event| event["tid"].as_u64()))
    };
    assert_eq!((tracks(name).len(), tracks(name), tracks("park")), (2, tracks("thread_name"), tracks("thread_name")));
}

#[test]
fn only_the_latest_entries_are_kept() {
    let trace = Trace::new(10);
    let mut rig = traced(&trace);
    rig.spawn(rig.busy(us(500), &Tally::default())).detach();
    rig.run_for(ms(100));
    let timeline = timeline(&trace);
    assert_eq!((timeline.len(), timeline[1].1), (10, 96_000.0));
}

#[test]
fn a_slice_that_overshoots_and_then_has_no_work_marks_its_deadline() {
    let trace = Trace::new(10);
    let mut rig = traced(&trace);
    let clock = rig.clock.clone();
    rig.spawn(async move { clock.advance(ms(40)) }).detach();
    rig.run_for(ms(4));
    assert_eq!(timeline(&trace)[2], ("deadline".into(), 4000.0, None));
}

#[test]
fn what_begins_in_one_clock_tick_is_written_outermost_first_and_in_order() {
    let trace = Trace::new(100);
    let mut rig = traced(&trace);
    for name in ["a", "b", "c"] {
        Builder::new().name(name).spawn_on(&rig.spawner(), park()).detach();
    }
    rig.run_for(ms(1));
    let names: Vec<_> = timeline(&trace).into_iter().map(|(name, ..)| name).collect();
    assert_eq!(names, ["slice", "a", "park", "b", "park", "c", "park"]);
}
