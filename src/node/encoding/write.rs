use std::convert::Infallible;

use minicbor::data::{Tag, Type};
use minicbor::{Decoder, Encoder};
use serde::ser::{self, Serialize, Serializer};

use super::{BYTE_ARRAY, DEEPEST, Error, LARGEST_VALUE, SOME};
use crate::actor::Refusal;

/// A list of bytes takes up to twice its length until it is whole.
const LARGEST_DRAFT: usize = 2 * LARGEST_VALUE;
/// A shorter list gains too little by being packed.
const SHORTEST_BYTE_ARRAY: usize = 16;

type Output = Encoder<Vec<u8>>;
type Written = Result<(), Error>;

pub(in crate::node) fn to_bytes(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    let mut writer = Writer { output: Encoder::new(Vec::with_capacity(64)), depth: 0 };
    value.serialize(&mut writer)?;
    if writer.len() > LARGEST_VALUE { Err(Refusal::TooLarge.into()) } else { Ok(writer.output.into_writer()) }
}

struct Writer {
    output: Output,
    depth: u16,
}

impl Writer {
    #[inline]
    fn len(&self) -> usize {
        self.output.writer().len()
    }

    /// Writes an item that holds so many bytes, unless the value has grown too large.
    #[inline]
    fn put(
        &mut self,
        bytes: usize,
        write: impl FnOnce(&mut Output) -> Result<&mut Output, minicbor::encode::Error<Infallible>>,
    ) -> Written {
        let fits = self.len() + bytes <= LARGEST_DRAFT && write(&mut self.output).is_ok();
        if fits { Ok(()) } else { Err(Refusal::TooLarge.into()) }
    }

    #[inline]
    fn descend(&mut self) -> Written {
        self.depth += 1;
        if self.depth > DEEPEST { Err(Refusal::TooDeep.into()) } else { Ok(()) }
    }

    #[inline]
    fn put_nested(&mut self, value: &(impl Serialize + ?Sized)) -> Written {
        self.descend()?;
        value.serialize(&mut *self)?;
        self.depth -= 1;
        Ok(())
    }

    #[inline]
    fn begin_variant(&mut self, name: &str) -> Written {
        self.put(name.len(), |output| output.map(1)?.str(name))
    }

    #[inline]
    fn begin(&mut self, variant: Option<&str>, is_map: bool) -> Result<Items<'_>, Error> {
        self.descend()?;
        if let Some(name) = variant {
            self.begin_variant(name)?;
        }
        let start = self.len();
        self.put(0, if is_map { Output::begin_map } else { Output::begin_array })?;
        Ok(Items { writer: self, array_start: (!is_map).then_some(start) })
    }

    /// Packs the array that begins at `start` and has no end yet, if it is a list of bytes. Returns whether it was.
    fn pack_bytes(&mut self, start: usize) -> Result<bool, Error> {
        let items = &self.output.writer()[start + 1..];
        if items.len() < SHORTEST_BYTE_ARRAY {
            return Ok(false);
        }
        let (mut input, mut bytes) = (Decoder::new(items), Vec::new());
        while input.position() < items.len() {
            if input.datatype()? != Type::U8 {
                return Ok(false);
            }
            bytes.push(input.u8()?);
        }
        self.output.writer_mut().truncate(start);
        self.put(bytes.len(), |output| output.tag(Tag::new(BYTE_ARRAY))?.bytes(&bytes)).map(|()| true)
    }
}

macro_rules! primitives {
    ($($method:ident: $type:ident)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Written {
            self.put(0, |output| output.$type(value))
        }
    )*};
}

impl<'a> Serializer for &'a mut Writer {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Items<'a>;
    type SerializeTuple = Items<'a>;
    type SerializeTupleStruct = Items<'a>;
    type SerializeTupleVariant = Items<'a>;
    type SerializeMap = Items<'a>;
    type SerializeStruct = Items<'a>;
    type SerializeStructVariant = Items<'a>;

    primitives! {
        serialize_bool: bool serialize_f32: f32 serialize_f64: f64
        serialize_i8: i8 serialize_i16: i16 serialize_i32: i32 serialize_i64: i64 serialize_i128: i128
        serialize_u8: u8 serialize_u16: u16 serialize_u32: u32 serialize_u64: u64 serialize_u128: u128
    }

    fn serialize_char(self, value: char) -> Written {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Written {
        self.put(text.len(), |output| output.str(text))
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Written {
        self.put(bytes.len(), |output| output.bytes(bytes))
    }

    fn serialize_none(self) -> Written {
        self.put(0, Output::null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        let start = self.len();
        self.put_nested(value)?;
        let mut content = Decoder::new(&self.output.writer()[start..]);
        let looks_like_none = match content.datatype()? {
            Type::Null | Type::Undefined => true,
            Type::Tag => content.tag()?.as_u64() == SOME,
            _ => false,
        };
        if looks_like_none {
            let content = self.output.writer_mut().split_off(start);
            self.put(content.len(), |output| output.tag(Tag::new(SOME)))?;
            self.output.writer_mut().extend(content);
        }
        Ok(())
    }

    fn serialize_unit(self) -> Written {
        self.put(0, Output::undefined)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Written {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Written {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Written {
        self.put_nested(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Written {
        self.begin_variant(variant)?;
        self.put_nested(value)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Items<'a>, Error> {
        self.begin(None, false)
    }

    fn serialize_tuple(self, _: usize) -> Result<Items<'a>, Error> {
        self.begin(None, false)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Items<'a>, Error> {
        self.begin(None, false)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Items<'a>, Error> {
        self.begin(Some(name), false)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Items<'a>, Error> {
        self.begin(None, true)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Items<'a>, Error> {
        self.begin(None, true)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Items<'a>, Error> {
        self.begin(Some(name), true)
    }
}

/// An array or a map that has been begun.
struct Items<'a> {
    writer: &'a mut Writer,
    array_start: Option<usize>,
}

impl Items<'_> {
    #[inline]
    fn finish(self) -> Written {
        self.writer.depth -= 1;
        let is_packed = self.array_start.map_or(Ok(false), |start| self.writer.pack_bytes(start))?;
        if is_packed { Ok(()) } else { self.writer.put(0, Output::end) }
    }
}

macro_rules! items {
    ($($trait:ident { $($method:ident($($name:ident)?))* })*) => {$(
        impl ser::$trait for Items<'_> {
            type Ok = ();
            type Error = Error;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? item: &T) -> Written {
                $(self.writer.serialize_str($name)?;)?
                item.serialize(&mut *self.writer)
            })*

            #[inline]
            fn end(self) -> Written {
                self.finish()
            }
        }
    )*};
}

items! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(name) }
    SerializeStructVariant { serialize_field(name) }
}
