use std::collections::BTreeMap;

use super::*;
use crate::actor::{Exit, Link, Pid, Reply};
use crate::node::encoding;

#[derive(Serialize)]
enum Sample {
    Plain,
    Fields { text: &'static str, numbers: (u8, i64, u128, f64), options: [Option<Option<()>>; 3], bytes: [u8; 16] },
    Pid(Address),
    Reply(u16),
}

fn value(content: impl Serialize) -> Value<'static> {
    Value { pids: 0, replies: 0, bytes: encoding::to_bytes(&content).unwrap().into() }
}

fn header(kind: Kind) -> Header<'static> {
    Header { from: "left", life: 300, kind }
}

const STAMP: Stamp = Stamp { to: 7, session: 2, echo: Some(5), sequence: 129, taken: 3, wants_answer: false };

fn frames() -> Vec<(&'static str, Frame<'static>)> {
    let (actor, mut names) = (9, TypeNames::default());
    names.insert::<Sample>("sample");
    let send = |value| Frame::Send { actor, tag: names.tag::<Sample>(), value };
    let numbers = (200, -51, u128::MAX, 0.5);
    let fields = Sample::Fields { text: "é", numbers, options: [None, Some(None), Some(Some(()))], bytes: [255; 16] };
    let with_a_reply = || Value { replies: 1, ..value(Sample::Reply(0)) };
    let tags = [names.tag::<Vec<String>>(), names.tag::<(Reply<u8>, Pid<()>)>()];
    let failed = |failure| Frame::Answer { reply: 4, outcome: Err(failure) };
    let refused = |reason| Frame::Refused { reason, detail: "why".into() };
    let exited = |reason| Frame::Exited { actor, reason };
    let link = |with, kind: Option<Link>| Frame::Link { actor, with, kind: kind.map(LinkKind) };
    let elsewhere = Address::Elsewhere { node: "third".into(), life: 11, serial: 12 };
    vec![
        ("send plain", send(value(Sample::Plain))),
        ("send fields", send(value(fields))),
        ("send pid", send(Value { pids: 1, ..value(Sample::Pid(Address::Senders(3))) })),
        ("lookup", Frame::Lookup { name: "log".into(), tag: tags[0], value: with_a_reply() }),
        ("spawn", Frame::Spawn { name: "sum".into(), tags, is_detached: true, value: with_a_reply() }),
        ("answer", Frame::Answer { reply: 4, outcome: Ok(value([1, 2])) }),
        ("answer dead", failed(Failure::Dead(Exit::Killed))),
        ("answer no reply", failed(Failure::NoReply)),
        ("answer refused", failed(Failure::Refused(Refusal::UnknownName))),
        ("refused too large", refused(Refusal::TooLarge)),
        ("refused too deep", refused(Refusal::TooDeep)),
        ("refused unencodable", refused(Refusal::Unencodable)),
        ("refused malformed", refused(Refusal::Malformed)),
        ("refused wrong type", refused(Refusal::WrongType)),
        ("refused version", refused(Refusal::UnknownVersion(1))),
        ("refused at capacity", refused(Refusal::AtCapacity)),
        ("credit", Frame::Credit { actor, cost: 65_536 }),
        ("watch", Frame::Watch { actor }),
        ("exited normal", exited(Exit::Normal)),
        ("exited shutdown", exited(Exit::Shutdown)),
        ("exited stopped", exited(Exit::Stopped("a".into()))),
        ("exited panicked", exited(Exit::Panicked("b".into()))),
        ("exited error", exited(Exit::Error("é".into()))),
        ("exited no actor", exited(Exit::NoActor)),
        ("exited no connection", exited(Exit::NoConnection)),
        ("link any exit", link(Address::Senders(3), Some(Link::AnyExit))),
        ("link failure", link(elsewhere, Some(Link::Failure))),
        ("unlink", link(Address::Receivers(3), None)),
        ("link confirmed", Frame::LinkConfirmed { actor, with: 3 }),
        ("monitor", Frame::Monitor { actor, target: Address::Senders(3), number: 6 }),
        ("demonitor", Frame::Demonitor { actor, number: 6 }),
        ("signal", Frame::Signal { actor, from: Address::Senders(3), reason: Exit::Shutdown }),
        ("kill", Frame::Kill { actor }),
    ]
}

fn packets() -> BTreeMap<&'static str, Vec<u8>> {
    let bare = [
        ("seek", Kind::Seek),
        ("here", Kind::Here),
        ("acknowledgement", Kind::Data(STAMP)),
        ("first call", Kind::Data(Stamp { echo: None, sequence: 0, taken: 0, wants_answer: true, ..STAMP })),
        ("close", Kind::Close { to: 7, session: 5 }),
    ];
    let with_frames =
        frames().into_iter().map(|(name, frame)| (name, header(Kind::Data(STAMP)).packet(&frame.to_bytes())));
    bare.into_iter().map(|(name, kind)| (name, header(kind).packet(&[]))).chain(with_frames).collect()
}

/// Reads a packet as far as it goes, and writes that again. Also says whether that was all of it.
fn rewrite(packet: &[u8]) -> Option<(Vec<u8>, bool)> {
    let (header, mut stream) = Header::read(packet).ok()?;
    let mut again = Vec::new();
    while let Ok(Some((frame, length))) = Frame::read(stream) {
        again.extend(frame.to_bytes());
        stream = &stream[length..];
    }
    Some((header.packet(&again), stream.is_empty()))
}

#[test]
fn version_2_is_written_and_read_as_it_is_stored() {
    let bytes = |hex: &str| hex.split(' ').map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect();
    let lines = include_str!("version_2.txt").lines().filter_map(|line| line.split_once(": "));
    let stored: BTreeMap<_, Vec<u8>> = lines.map(|(name, hex)| (name, bytes(hex))).collect();
    assert_eq!(packets(), stored);
    for (name, packet) in stored {
        assert_eq!(rewrite(&packet), Some((packet, true)), "{name}");
    }
}

#[test]
fn a_frame_that_is_cut_short_is_waited_for() {
    for (name, frame) in frames() {
        let bytes = frame.to_bytes();
        assert!((0..bytes.len()).all(|length| matches!(Frame::read(&bytes[..length]), Ok(None))), "{name}");
    }
    assert_eq!(Frame::read(&[0xff; 3]).err(), Some(Refusal::TooLarge));
}

#[test]
fn no_header_is_longer_than_the_room_that_is_left_for_it() {
    let (name, most) = ("n".repeat(64), u64::MAX);
    let stamp = Stamp { to: most, session: most, echo: Some(most), sequence: most, taken: most, wants_answer: true };
    assert!(Header { from: &name, life: most, kind: Kind::Data(stamp) }.packet(&[]).len() <= LARGEST_HEADER);
}

#[cfg(not(any(loom, target_family = "wasm")))]
#[test]
fn a_damaged_packet_takes_little_memory_and_what_is_read_of_it_survives_a_round_trip() {
    let samples: Vec<_> = packets().into_values().collect();
    let mut outcomes = BTreeMap::<_, u32>::new();
    for seed in 0..100_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = random.choice(&samples).unwrap().clone();
        for _ in 0..random.usize(1..4) {
            let place = random.usize(..bytes.len());
            match random.u8(..4) {
                0 | 1 => bytes[place] = random.u8(..),
                2 => drop(bytes.splice(place..place, vec![0xff; random.usize(1..12)])),
                _ => drop(bytes.remove(place)),
            }
        }
        let mut read = None;
        let memory = allocation_counter::measure(|| read = rewrite(&bytes));
        assert!(memory.bytes_total < 2048, "seed {seed}: {memory:?}");
        if let Some((again, _)) = &read {
            assert!(again.len() <= bytes.len(), "seed {seed}: it grew");
            assert_eq!(rewrite(again), Some((again.clone(), true)), "seed {seed}");
        }
        *outcomes.entry(read.map(|(_, is_whole)| is_whole)).or_default() += 1;
    }
    assert!(outcomes.len() == 3 && outcomes.values().all(|&count| count > 5000), "{outcomes:?}");
}

#[test]
fn a_type_with_no_name_is_known_by_its_path_within_its_crate() {
    let same = |one, other| tag::default_name(one) == tag::default_name(other);
    assert!(same("client::chat::Message", "server::chat::Message"));
    assert!(same("alloc::vec::Vec<(a::Job, core::time::Duration)>", "std::Vec<(b::Job, std::Duration)>"));
    assert!(!same("app::chat::Message", "app::mail::Message"));
    assert!(!same("(u8, (u8, u8))", "((u8, u8), u8)"));
    assert_eq!(tag::default_name("app::chat::Message"), "chat::Message");
}
