use minicbor::Decoder;
use minicbor::data::{IanaTag, Type};
use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, Error as _, Expected, Visitor};

use super::{BYTE_ARRAY, DEEPEST, Error, LARGEST_VALUE, SOME};
use crate::actor::Refusal;

/// A variant is one level to the writer, and two to a reader. So only a sender that is not a node can reach this.
const DEEPEST_READ: u16 = 2 * DEEPEST;

pub(in crate::node) fn from_bytes<'de, T: Deserialize<'de>>(bytes: &'de [u8]) -> Result<T, Error> {
    if bytes.len() > LARGEST_VALUE {
        return Err(Refusal::TooLarge.into());
    }
    let mut reader = Reader { input: Decoder::new(bytes), peeked: None, depth: 0 };
    let value = T::deserialize(&mut reader)?;
    let is_whole = reader.peeked.is_none() && reader.input.position() == bytes.len();
    if is_whole { Ok(value) } else { Err(Error::custom("bytes are left after the value")) }
}

#[derive(Clone, Copy)]
enum Token<'de> {
    None,
    Some,
    Unit,
    Bool(bool),
    Unsigned(u128),
    Negative(i128),
    F32(f32),
    F64(f64),
    Text(&'de str),
    Bytes(&'de [u8]),
    ByteArray(&'de [u8]),
    Array,
    Map,
    /// The name of a variant follows, and then its content.
    Variant,
    End,
}

impl Token<'_> {
    #[cold]
    fn is_not(self, expected: &dyn Expected) -> Error {
        let found = match self {
            Self::None | Self::Some => "an option",
            Self::Unit => "a unit",
            Self::Bool(_) => "a boolean",
            Self::Unsigned(_) | Self::Negative(_) => "an integer",
            Self::F32(_) | Self::F64(_) => "a float",
            Self::Text(_) => "a text",
            Self::Bytes(_) => "bytes",
            Self::ByteArray(_) | Self::Array => "a list",
            Self::Map => "a map or a struct",
            Self::Variant => "a variant",
            Self::End => "an end",
        };
        Error::invalid_type(de::Unexpected::Other(found), expected)
    }
}

struct Reader<'de> {
    input: Decoder<'de>,
    peeked: Option<Token<'de>>,
    depth: u16,
}

impl<'de> Reader<'de> {
    #[inline]
    fn next(&mut self) -> Result<Token<'de>, Error> {
        self.peeked.take().map_or_else(|| self.read(), Ok)
    }

    #[inline]
    fn peek(&mut self) -> Result<Token<'de>, Error> {
        let token = self.next()?;
        Ok(*self.peeked.insert(token))
    }

    fn read(&mut self) -> Result<Token<'de>, Error> {
        let input = &mut self.input;
        let of_one_byte = match input.datatype()? {
            Type::Null => Token::None,
            Type::Undefined => Token::Unit,
            Type::ArrayIndef => Token::Array,
            Type::MapIndef => Token::Map,
            Type::Break => Token::End,
            Type::Bool => return Ok(Token::Bool(input.bool()?)),
            Type::U8 | Type::U16 | Type::U32 | Type::U64 => return Ok(Token::Unsigned(input.u64()?.into())),
            Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::Int => return Ok(Token::Negative(input.i128()?)),
            Type::F32 => return Ok(Token::F32(input.f32()?)),
            Type::F64 => return Ok(Token::F64(input.f64()?)),
            Type::String => return Ok(Token::Text(input.str()?)),
            Type::Bytes => return Ok(Token::Bytes(input.bytes()?)),
            Type::Map if input.map()? == Some(1) => return Ok(Token::Variant),
            Type::Tag => return self.read_tagged(),
            other => return Err(Error::custom(format_args!("no node writes CBOR's {other}"))),
        };
        input.set_position(input.position() + 1);
        Ok(of_one_byte)
    }

    fn read_tagged(&mut self) -> Result<Token<'de>, Error> {
        let tag = self.input.probe().tag()?;
        if tag == IanaTag::PosBignum {
            return Ok(Token::Unsigned(self.input.u128()?));
        }
        if tag == IanaTag::NegBignum {
            return Ok(Token::Negative(self.input.i128()?));
        }
        match self.input.tag()?.as_u64() {
            SOME => Ok(Token::Some),
            BYTE_ARRAY => Ok(Token::ByteArray(self.input.bytes()?)),
            other => Err(Error::custom(format_args!("no node writes CBOR's tag {other}"))),
        }
    }

    #[inline]
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        if self.depth == DEEPEST_READ {
            return Err(Refusal::TooDeep.into());
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    /// Reads the items that `first` begins, all of which `visit` must take.
    #[inline]
    fn items<T>(
        &mut self,
        first: Token<'de>,
        wanted: Wanted,
        visit: impl FnOnce(&mut Items<'_, 'de>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.nested(|reader| {
            let mut items = Items { reader, rest: first, wanted, key: None };
            let value = visit(&mut items)?;
            if items.has_next()? { Err(Error::custom("there are more items than the type has")) } else { Ok(value) }
        })
    }

    fn list<V: Visitor<'de>>(&mut self, wanted: Wanted, visitor: V) -> Result<V::Value, Error> {
        match self.next()? {
            first @ (Token::Array | Token::ByteArray(_)) => self.items(first, wanted, |items| visitor.visit_seq(items)),
            Token::Bytes(bytes) => self.items(Token::ByteArray(bytes), wanted, |items| visitor.visit_seq(items)),
            other => Err(other.is_not(&visitor)),
        }
    }

    fn map<V: Visitor<'de>>(&mut self, wanted: Wanted, visitor: V) -> Result<V::Value, Error> {
        match self.next()? {
            Token::Map => self.items(Token::Map, wanted, |items| visitor.visit_map(items)),
            other => Err(other.is_not(&visitor)),
        }
    }
}

// Serde's own visitors would take an integer for a float or a name, and a list for a struct. So those ask for their kind.
impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = Error;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.next()? {
            Token::None => visitor.visit_none(),
            Token::Some => self.nested(|reader| visitor.visit_some(reader)),
            Token::Unit => visitor.visit_unit(),
            Token::Bool(value) => visitor.visit_bool(value),
            Token::Unsigned(value) => match u64::try_from(value) {
                Ok(value) => visitor.visit_u64(value),
                Err(_) => visitor.visit_u128(value),
            },
            Token::Negative(value) => match i64::try_from(value) {
                Ok(value) => visitor.visit_i64(value),
                Err(_) => visitor.visit_i128(value),
            },
            Token::F32(value) => visitor.visit_f32(value),
            Token::F64(value) => visitor.visit_f64(value),
            Token::Text(text) => visitor.visit_borrowed_str(text),
            Token::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            first @ (Token::Array | Token::ByteArray(_)) => {
                self.items(first, Wanted::Any, |items| visitor.visit_seq(items))
            }
            first @ (Token::Map | Token::Variant) => self.items(first, Wanted::Any, |items| visitor.visit_map(items)),
            Token::End => Err(Token::End.is_not(&visitor)),
        }
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.next()? {
            Token::F32(value) => visitor.visit_f32(value),
            Token::F64(value) if f64::from(value as f32) == value => visitor.visit_f32(value as f32),
            Token::F64(value) => Err(Error::invalid_value(de::Unexpected::Float(value), &visitor)),
            other => Err(other.is_not(&visitor)),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.next()? {
            Token::F32(value) => visitor.visit_f64(value.into()),
            Token::F64(value) => visitor.visit_f64(value),
            other => Err(other.is_not(&visitor)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.peek()? {
            Token::None | Token::Some => self.deserialize_any(visitor),
            _ => self.nested(|reader| visitor.visit_some(reader)),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        self.nested(|reader| visitor.visit_newtype_struct(reader))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.list(Wanted::Any, visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.list(Wanted::Every, visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.list(Wanted::Every, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.map(Wanted::Any, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.map(Wanted::Fields(fields), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.next()? {
            Token::Text(name) => visitor.visit_enum(BorrowedStrDeserializer::new(name)),
            Token::Variant => match self.peek()? {
                Token::Text(name) => {
                    self.nested(|reader| visitor.visit_enum(reader)).map_err(|error| error.within(name))
                }
                other => Err(other.is_not(&"the name of a variant")),
            },
            other => Err(other.is_not(&visitor)),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 char str string bytes byte_buf unit unit_struct identifier ignored_any
    }
}

/// What a type asks of its items.
#[derive(Clone, Copy)]
enum Wanted {
    Any,
    /// A tuple's item is known by its place alone, so none may be absent.
    Every,
    Fields(&'static [&'static str]),
}

struct Items<'a, 'de> {
    reader: &'a mut Reader<'de>,
    /// The token that would begin what is left, which is `End` after the last.
    rest: Token<'de>,
    wanted: Wanted,
    /// The latest key, if that is a text.
    key: Option<&'de str>,
}

/// Whether two names differ only as serde's `rename_all` would make them.
fn differ_in_case_only(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| !b"-_".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}

impl<'de> Items<'_, 'de> {
    /// Leaves the next item's first token for the reader, or takes the end.
    #[inline]
    fn has_next(&mut self) -> Result<bool, Error> {
        let token = match &mut self.rest {
            Token::End => return Ok(false),
            Token::ByteArray(bytes) => bytes.split_off_first().map_or(Token::End, |&byte| Token::Unsigned(byte.into())),
            _ => self.reader.next()?,
        };
        let has_next = !matches!(token, Token::End);
        if !has_next || matches!(self.rest, Token::Variant) {
            self.rest = Token::End;
        }
        self.reader.peeked = has_next.then_some(token);
        Ok(has_next)
    }

    /// Refuses a key that serde would take for a field's index, or would pass over though it is surely meant for a field.
    #[inline]
    fn check_key(&mut self) -> Result<(), Error> {
        self.key = if let Some(Token::Text(key)) = self.reader.peeked { Some(key) } else { None };
        match (self.wanted, self.key) {
            (Wanted::Fields(_), None) => Err(self.reader.peek()?.is_not(&"the name of a field")),
            (Wanted::Fields(fields), Some(key))
                if !fields.contains(&key) && fields.iter().any(|field| differ_in_case_only(field, key)) =>
            {
                Err(Error::unknown_field(key, fields))
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn read<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let item = seed.deserialize(&mut *self.reader)?;
        // A `Deserialize` that reads nothing would otherwise be given the same item for ever.
        if self.reader.peeked.is_none() { Ok(Some(item)) } else { Err(Error::custom("an item was not read")) }
    }
}

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        match (self.has_next()?, self.wanted) {
            (true, _) => self.read(seed),
            (false, Wanted::Every) => Err(Error::custom("there are fewer items than the type has")),
            _ => Ok(None),
        }
    }

    fn size_hint(&self) -> Option<usize> {
        if let Token::ByteArray(bytes) = self.rest { Some(bytes.len()) } else { None }
    }
}

impl<'de> de::MapAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        if !self.has_next()? {
            return Ok(None);
        }
        self.check_key()?;
        self.read(seed)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut *self.reader).map_err(|error| self.key.into_iter().fold(error, Error::within))
    }
}

impl<'de> de::EnumAccess<'de> for &mut Reader<'de> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Error> {
        Ok((seed.deserialize(&mut *self)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for &mut Reader<'de> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        Err(self.next()?.is_not(&"a variant with no content"))
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.list(Wanted::Every, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &'static [&'static str], visitor: V) -> Result<V::Value, Error> {
        self.map(Wanted::Fields(fields), visitor)
    }
}
