//! A deserializer that stops at a depth and at a number of elements. Postcard has neither limit, so a few bytes could
//! overflow the stack, or ask for endless elements that take no bytes.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor};

use crate::actor::Refusal;

const DEEPEST: u8 = 128;
const MOST_ELEMENTS: u32 = 1 << 20;

pub(super) struct Allowance {
    elements: Cell<u32>,
    refusal: Cell<Option<Refusal>>,
}

/// Wraps each of serde's go-betweens, so that whatever they hand out is wrapped too.
pub(super) struct Limited<'a, T> {
    inner: T,
    depth: u8,
    allowance: &'a Allowance,
}

impl Allowance {
    pub(super) fn new() -> Self {
        Self { elements: Cell::new(MOST_ELEMENTS), refusal: Cell::new(None) }
    }

    pub(super) fn limit<D>(&self, deserializer: D) -> Limited<'_, D> {
        Limited { inner: deserializer, depth: 0, allowance: self }
    }

    pub(super) fn refusal(&self) -> Option<Refusal> {
        self.refusal.get()
    }

    #[cold]
    fn refuse<E: Error>(&self, refusal: Refusal) -> E {
        self.refusal.set(Some(refusal));
        E::custom(refusal)
    }
}

impl<'a, T> Limited<'a, T> {
    #[inline]
    fn beside<U>(&self, inner: U) -> Limited<'a, U> {
        Limited { inner, depth: self.depth, allowance: self.allowance }
    }

    #[inline]
    fn below<U, E: Error>(&self, inner: U) -> Result<Limited<'a, U>, E> {
        match self.depth {
            DEEPEST => Err(self.allowance.refuse(Refusal::TooDeep)),
            depth => Ok(Limited { inner, depth: depth + 1, allowance: self.allowance }),
        }
    }
}

macro_rules! forward {
    (plain: $($plain:ident)*; nested: $($nested:ident($($argument:ident: $type:ty),*))*) => {
        $(#[inline]
        fn $plain<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            self.inner.$plain(visitor)
        })*
        $(#[inline]
        fn $nested<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, D::Error> {
            let visitor = self.below(visitor)?;
            self.inner.$nested($($argument,)* visitor)
        })*
    };
}

type Names = &'static [&'static str];

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Limited<'_, D> {
    type Error = D::Error;

    forward! {
        plain: deserialize_any deserialize_ignored_any deserialize_identifier deserialize_unit deserialize_bool
            deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128 deserialize_f32
            deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128 deserialize_f64
            deserialize_char deserialize_str deserialize_string deserialize_bytes deserialize_byte_buf;
        nested: deserialize_option() deserialize_seq() deserialize_map() deserialize_tuple(length: usize)
            deserialize_unit_struct(name: &'static str) deserialize_newtype_struct(name: &'static str)
            deserialize_tuple_struct(name: &'static str, length: usize)
            deserialize_struct(name: &'static str, fields: Names) deserialize_enum(name: &'static str, variants: Names)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Limited<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    fn visit_unit<E: Error>(self) -> Result<V::Value, E> {
        self.inner.visit_unit()
    }

    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        self.inner.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, content: D) -> Result<V::Value, D::Error> {
        let content = self.beside(content);
        self.inner.visit_some(content)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, content: D) -> Result<V::Value, D::Error> {
        let content = self.beside(content);
        self.inner.visit_newtype_struct(content)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, content: A) -> Result<V::Value, A::Error> {
        let content = self.beside(content);
        self.inner.visit_seq(content)
    }

    fn visit_map<A: MapAccess<'de>>(self, content: A) -> Result<V::Value, A::Error> {
        let content = self.beside(content);
        self.inner.visit_map(content)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, content: A) -> Result<V::Value, A::Error> {
        let content = self.beside(content);
        self.inner.visit_enum(content)
    }
}

/// Every element of a container is read through one.
impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Limited<'_, S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, element: D) -> Result<S::Value, D::Error> {
        let left =
            self.allowance.elements.get().checked_sub(1).ok_or_else(|| self.allowance.refuse(Refusal::TooLarge))?;
        self.allowance.elements.set(left);
        let element = self.beside(element);
        self.inner.deserialize(element)
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Limited<'_, A> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_element_seed(self.beside(seed))
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint()
    }
}

/// Gives no hint of the map's size, since postcard's hint is only the sender's word.
impl<'de, A: MapAccess<'de>> MapAccess<'de> for Limited<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_key_seed(self.beside(seed))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(self.beside(seed))
    }
}

impl<'a, 'de, A: EnumAccess<'de>> EnumAccess<'de> for Limited<'a, A> {
    type Error = A::Error;
    type Variant = Limited<'a, A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self::Variant), A::Error> {
        let Self { inner, depth, allowance } = self;
        inner.variant_seed(seed).map(|(variant, inner)| (variant, Limited { inner, depth, allowance }))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Limited<'_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        let seed = self.beside(seed);
        self.inner.newtype_variant_seed(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, A::Error> {
        let visitor = self.beside(visitor);
        self.inner.tuple_variant(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value, A::Error> {
        let visitor = self.beside(visitor);
        self.inner.struct_variant(fields, visitor)
    }
}
