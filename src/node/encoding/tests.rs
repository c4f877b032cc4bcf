use std::collections::BTreeMap;
use std::fmt::Debug;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::*;

fn read_as<T: DeserializeOwned>(value: impl Serialize) -> Result<T, Refusal> {
    from_bytes(&to_bytes(&value).unwrap()).map_err(|error| error.reason)
}

#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) {
    assert_eq!(read_as(&value), Ok(value));
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Tree {
    Leaf,
    One(Box<Tree>),
    Pair(Box<Tree>, Option<Option<()>>),
    Named { text: String, bytes: Vec<u8>, numbers: (i128, u128, f32, f64, char), table: BTreeMap<i8, Tree> },
}

fn random_tree(random: &mut fastrand::Rng, depth: u32) -> Tree {
    match random.u32(..=depth.min(3)) {
        0 => Tree::Leaf,
        1 => Tree::One(random_tree(random, depth - 1).into()),
        2 => Tree::Pair(random_tree(random, depth - 1).into(), [None, Some(None), Some(Some(()))][random.usize(..3)]),
        _ => Tree::Named {
            text: (0..random.usize(..4)).map(|_| random.char(..)).collect(),
            bytes: (0..random.usize(..40)).map(|_| random.u8(..)).collect(),
            numbers: (
                random.i128(..) >> random.u32(..128),
                random.u128(..) >> random.u32(..128),
                random.f32(),
                random.f64(),
                random.char(..),
            ),
            table: (0..random.usize(..3)).map(|_| (random.i8(..), random_tree(random, depth - 1))).collect(),
        },
    }
}

#[test]
fn every_shape_comes_back_as_it_was() {
    for seed in 0..5000 {
        assert_round_trip(random_tree(&mut fastrand::Rng::with_seed(seed), 6));
    }
    assert_round_trip((i128::MIN, u128::MAX, i64::MIN, u64::MAX, f64::INFINITY, [Some(Some(None::<u8>))]));
    assert_round_trip((vec![Some(200_u8); 40], [std::num::Wrapping(7_u64); 32], vec![(); 40], vec![255_u16, 256]));
    assert_round_trip(std::net::SocketAddr::from(([0xfe80, 0, 0, 0, 0, 0, 0, 1], 80)));
}

#[test]
fn serdes_attributes_work() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(u8),
        Address(std::net::Ipv4Addr),
        Ports(Vec<u16>),
        Tree(Tree),
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Tagged {
        Only { nothing: Option<()>, bytes: Vec<u8>, untagged: Vec<Untagged> },
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind", content = "content")]
    enum Adjacent {
        Only(Tagged),
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Outer {
        #[serde(skip_serializing_if = "Option::is_none")]
        absent: Option<u8>,
        #[serde(flatten)]
        rest: BTreeMap<u32, Adjacent>,
    }

    let untagged = vec![
        Untagged::Number(1),
        Untagged::Address([10, 0, 0, 1].into()),
        Untagged::Ports(vec![80]),
        Untagged::Tree(Tree::Pair(Tree::Leaf.into(), Some(None))),
    ];
    let tagged = Tagged::Only { nothing: Some(()), bytes: vec![200; 100], untagged };
    assert_round_trip(Outer { absent: None, rest: [(1, Adjacent::Only(tagged))].into() });
}

#[test]
fn a_changed_type_gives_the_same_value_or_is_refused() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Point {
        x: u8,
        y: u8,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Plain {
        One,
    }

    #[derive(Debug, Serialize, Deserialize)]
    #[serde(rename_all(serialize = "camelCase"))]
    struct Optional {
        user_id: Option<u8>,
    }

    #[derive(Debug, Serialize, Deserialize)]
    struct Range(#[serde(default, skip_serializing_if = "Option::is_none")] Option<u8>, #[serde(default)] Option<u8>);

    assert_eq!(read_as(std::ffi::CString::new([7]).unwrap()), Ok(vec![7_u8]));
    assert_eq!((read_as(101_u64), read_as(7_u8), read_as(0.5_f64)), (Ok(101_i64), Ok(Some(7_u128)), Ok(0.5_f32)));
    let refusals = [
        read_as::<u64>(-51).err(),
        read_as::<u8>(256).err(),
        read_as::<i128>(u128::MAX).err(),
        read_as::<f64>(u64::MAX).err(),
        read_as::<f32>(0.1_f64).err(),
        read_as::<u8>(1.0).err(),
        read_as::<u8>(None::<u8>).err(),
        read_as::<bool>(1).err(),
        read_as::<Tree>(0).err(),
        read_as::<Tree>(BTreeMap::from([(1, Tree::Leaf)])).err(),
        read_as::<Tree>(Plain::One).err(),
        read_as::<Plain>(Tree::One(Tree::Leaf.into())).err(),
        read_as::<Point>((1, 2)).err(),
        read_as::<Point>(BTreeMap::from([(0, 1), (1, 2)])).err(),
        read_as::<(u8, u8)>(Point { x: 1, y: 2 }).err(),
        read_as::<(u8, u8)>((1, 2, 3)).err(),
        read_as::<[u8; 20]>([1_u8; 21]).err(),
        read_as::<Optional>(Optional { user_id: Some(1) }).err(),
        read_as::<Optional>(Tree::One(Tree::Leaf.into())).err(),
        read_as::<Range>(Range(None, Some(5))).err(),
    ];
    assert_eq!(refusals, [Some(Refusal::Malformed); 20]);
    let nested = to_bytes(&Ok::<_, ()>(BTreeMap::from([("x", -1)]))).unwrap();
    assert!(from_bytes::<Result<Point, ()>>(&nested).unwrap_err().detail.ends_with("expected u8, in `x`, in `Ok`"));
}

#[test]
fn the_writer_refuses_what_a_reader_could_not_take() {
    let nest = |depth| (0..depth).fold(Tree::Leaf, |inner, _| Tree::Pair(inner.into(), None));
    assert_round_trip(nest(DEEPEST));
    assert_eq!(read_as(nest(DEEPEST)), Ok(IgnoredAny));
    assert_eq!(to_bytes(&nest(DEEPEST + 1)), Err(Refusal::TooDeep.into()));
    assert_round_trip(vec![255_u8; LARGEST_VALUE - 8]);
    assert_eq!(to_bytes(&vec![0_u8; LARGEST_VALUE]), Err(Refusal::TooLarge.into()));
    assert_eq!(to_bytes(&vec![(); usize::MAX]), Err(Refusal::TooLarge.into()));
}

/// The reader never goes back, and each item takes a byte or a level. So its time is bounded as its memory is.
#[test]
fn damaged_and_random_bytes_never_panic_or_take_much_memory() {
    let mut outcomes = BTreeMap::<_, u32>::new();
    for seed in 0..50_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = to_bytes(&random_tree(&mut random, 6)).unwrap();
        for _ in 0..random.usize(1..4) {
            let place = random.usize(..=bytes.len());
            let (removed, added) = match random.u8(..20) {
                0 => (bytes.len(), (0..random.usize(..64)).map(|_| random.u8(..)).collect()),
                1 => (0, b"\xa1\x63One".repeat(random.usize(..2000))),
                2 => (0, vec![[0x9f, 0xbf, 0x5b, 0x7b, 0x9b][random.usize(..5)]; random.usize(..2000)]),
                _ => (random.usize(..2), (0..random.usize(..2)).map(|_| random.u8(..)).collect()),
            };
            bytes.splice(place..bytes.len().min(place + removed), added);
        }
        let mut read = None;
        let memory = allocation_counter::measure(|| {
            _ = from_bytes::<IgnoredAny>(&bytes);
            _ = from_bytes::<serde_json::Value>(&bytes);
            read = Some(from_bytes::<Tree>(&bytes).map_err(|error| error.reason));
        });
        assert!(memory.bytes_max < 4096 + 256 * bytes.len() as u64, "seed {seed}: {memory:?}");
        *outcomes.entry(format!("{:?}", read.unwrap().map(drop))).or_default() += 1;
    }
    assert!(outcomes.len() == 3 && outcomes.values().all(|&count| count > 100), "{outcomes:?}");
}
