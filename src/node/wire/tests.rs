use std::collections::BTreeMap;

use super::*;
use crate::actor::{Exit, Link, Pid, Reply};

fn value(replies: u16, bytes: &[u8]) -> Value<'_> {
    Value { pids: 0, replies, bytes: bytes.into() }
}

fn headers() -> Vec<(&'static str, Header<'static>)> {
    let header = |kind| Header { from: "left", life: 300, kind };
    let stamp = Stamp { to: 7, session: 2, echo: Some(5), sequence: 129, wants_answer: false };
    vec![
        ("seek", header(Kind::Seek)),
        ("here", header(Kind::Here)),
        ("data", header(Kind::Data(stamp))),
        ("first call", header(Kind::Data(Stamp { echo: None, sequence: 0, wants_answer: true, ..stamp }))),
        ("close", header(Kind::Close { to: 7, session: 5 })),
    ]
}

fn frames() -> Vec<(&'static str, Frame<'static>)> {
    let actor = 9;
    let tag = Tag::of::<u64>();
    let exited = |reason| Frame::Exited { actor, reason };
    let elsewhere = Address::Elsewhere { node: "third".into(), life: 11, serial: 12 };
    vec![
        ("send", Frame::Send { actor, tag, value: value(0, &[42]) }),
        ("lookup", Frame::Lookup { name: "log".into(), tag: Tag::of::<Vec<String>>(), value: value(1, &[0]) }),
        (
            "spawn",
            Frame::Spawn {
                name: "sum".into(),
                tag: Tag::of::<(Reply<u8>, Pid<()>)>(),
                value: Value { pids: 1, ..value(1, &[0, 3, 0]) },
            },
        ),
        ("answer", Frame::Answer { reply: 4, outcome: Ok(value(0, &[1, 2])) }),
        ("answer dead", Frame::Answer { reply: 4, outcome: Err(Failure::Dead(Exit::Killed)) }),
        ("answer no reply", Frame::Answer { reply: 4, outcome: Err(Failure::NoReply) }),
        ("answer refused", Frame::Answer { reply: 4, outcome: Err(Failure::Refused(Refusal::UnknownName)) }),
        ("refused too large", Frame::Refused(Refusal::TooLarge)),
        ("refused too deep", Frame::Refused(Refusal::TooDeep)),
        ("refused unencodable", Frame::Refused(Refusal::Unencodable)),
        ("refused malformed", Frame::Refused(Refusal::Malformed)),
        ("refused wrong type", Frame::Refused(Refusal::WrongType)),
        ("refused version", Frame::Refused(Refusal::UnknownVersion(2))),
        ("refused at capacity", Frame::Refused(Refusal::AtCapacity)),
        ("credit", Frame::Credit { actor, cost: 65_536 }),
        ("watch", Frame::Watch { actor }),
        ("exited normal", exited(Exit::Normal)),
        ("exited shutdown", exited(Exit::Shutdown)),
        ("exited stopped", exited(Exit::Stopped("a".into()))),
        ("exited panicked", exited(Exit::Panicked("b".into()))),
        ("exited error", exited(Exit::Error("é".into()))),
        ("exited no actor", exited(Exit::NoActor)),
        ("exited no connection", exited(Exit::NoConnection)),
        ("link any exit", Frame::Link { actor, with: Address::Senders(3), kind: Link::AnyExit }),
        ("link failure", Frame::Link { actor, with: elsewhere, kind: Link::Failure }),
        ("unlink", Frame::Unlink { actor, with: Address::Receivers(3) }),
        ("unlinked", Frame::Unlinked { actor, with: 3 }),
        ("monitor", Frame::Monitor { actor, target: Address::Senders(3), number: 6 }),
        ("demonitor", Frame::Demonitor { actor, number: 6 }),
        ("signal", Frame::Signal { actor, from: Address::Senders(3), reason: Exit::Shutdown }),
        ("kill", Frame::Kill { actor }),
    ]
}

fn stored() -> BTreeMap<&'static str, Vec<u8>> {
    let bytes = |hex: &str| hex.split(' ').map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect();
    let lines = include_str!("version_1.txt").lines().filter_map(|line| line.split_once(": "));
    lines.map(|(name, hex)| (name, bytes(hex))).collect()
}

#[test]
fn version_1_is_written_and_read_as_it_is_stored() {
    let stored = stored();
    assert_eq!(stored.len(), headers().len() + frames().len());
    for (name, header) in headers() {
        assert_eq!(header.packet(&[]), stored[name], "{name}");
        assert_eq!(Header::read(&stored[name]).unwrap().0.packet(&[]), stored[name], "{name}");
    }
    for (name, frame) in frames() {
        assert_eq!(encode(&frame), stored[name], "{name}");
        assert_eq!(encode(&decode::<Frame<'_>>(&stored[name]).unwrap().0), stored[name], "{name}");
    }
}

#[test]
fn a_frame_that_is_cut_short_is_never_read() {
    for (name, frame) in frames() {
        let bytes = encode(&frame);
        assert!((0..bytes.len()).all(|length| decode::<Frame<'_>>(&bytes[..length]).is_none()), "{name}");
    }
}

#[test]
fn whatever_is_read_from_damaged_frames_survives_a_round_trip() {
    let samples: Vec<_> = frames().iter().map(|(_, frame)| encode(frame)).collect();
    let mut read = 0;
    let mut refused = 0;
    for seed in 0..100_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes: Vec<u8> = (0..3).flat_map(|_| random.choice(&samples).unwrap().clone()).collect();
        for _ in 0..random.usize(1..4) {
            let place = random.usize(..bytes.len());
            match random.u8(..3) {
                0 => bytes[place] = random.u8(..),
                1 => drop(bytes.splice(place..place, vec![0xff; random.usize(1..12)])),
                _ => drop(bytes.remove(place)),
            }
        }
        let mut rest = &bytes[..];
        while let Some((frame, after)) = decode::<Frame<'_>>(rest) {
            let again = encode(&frame);
            assert!(again.len() <= rest.len() - after.len(), "seed {seed}: it grew");
            assert_eq!(decode::<Frame<'_>>(&again).map(|(frame, _)| encode(&frame)), Some(again), "seed {seed}");
            rest = after;
            read += 1;
        }
        refused += usize::from(!rest.is_empty());
    }
    assert!(read > 10_000 && refused > 10_000, "{read} were read, and {refused} refused");
}

#[test]
fn a_type_is_known_by_its_path_within_its_crate() {
    let same = |one, other| Tag::named(one) == Tag::named(other);
    assert!(same("client::chat::Message", "server::chat::Message"));
    assert!(same("alloc::vec::Vec<(a::Job, core::time::Duration)>", "std::Vec<(b::Job, std::Duration)>"));
    assert!(!same("app::chat::Message", "app::mail::Message"));
    assert!(!same("(u8, (u8, u8))", "((u8, u8), u8)"));
}
