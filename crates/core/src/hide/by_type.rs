//! Passing every string of a value through a function, with its type.
//!
//! It wraps serde's serializer, so it knows no field by name and can miss none. The names of fields and variants never
//! reach the function.

use std::cell::RefCell;
use std::io::{self, Write};
use std::net::IpAddr;

use serde::de::DeserializeOwned;
use serde::ser::{self, Serialize, Serializer};

use super::{Error, Hider};
use crate::model::TextType;

type Replace<'a> = dyn FnMut(Option<TextType>, &str) -> String + 'a;

/// A copy with every string replaced.
pub fn rewrite<T: Serialize + DeserializeOwned>(value: &T, hider: &mut dyn Hider) -> Result<T, Error> {
    let mut json = Vec::new();
    write(value, &mut |kind, text| hider.text(kind, text), &mut json)?;
    // The reader that saved files have. Another would be a second copy of it in the binary.
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&json))
        .map_err(|error| Error(format!("{} cannot be read back", error.path())))
}

pub fn visit(value: &impl Serialize, mut see: impl FnMut(Option<TextType>, &str)) -> Result<(), Error> {
    let mut replace = |kind, text: &str| {
        see(kind, text);
        String::new()
    };
    write(value, &mut replace, &mut io::sink())
}

fn write(value: &impl Serialize, replace: &mut Replace, json: &mut dyn Write) -> Result<(), Error> {
    let context = Context { replace: &RefCell::new(replace), kind: None, is_key: false };
    serde_json::to_writer(json, &context.around(value)).map_err(|error| Error(error.to_string()))
}

#[derive(Clone, Copy)]
struct Context<'a, 'r> {
    replace: &'a RefCell<&'r mut Replace<'r>>,
    kind: Option<TextType>,
    is_key: bool,
}

/// A value, a serializer, or one of serde's writers of a compound value.
struct Within<'a, 'r, T>(Context<'a, 'r>, T);

impl<'a, 'r> Context<'a, 'r> {
    fn around<T>(self, inner: T) -> Within<'a, 'r, T> {
        Within(self, inner)
    }
}

impl<T: Serialize + ?Sized> Serialize for Within<'_, '_, &T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.1.serialize(self.0.around(serializer))
    }
}

macro_rules! unchanged {
    ($($method:ident($($name:ident: $type:ty),*),)+) => {$(
        fn $method(self, $($name: $type),*) -> Result<S::Ok, S::Error> {
            self.1.$method($($name),*)
        }
    )+};
}

macro_rules! compound {
    ($($writer:ident: $method:ident($($name:ident: $type:ty),*),)+) => {$(
        type $writer = Within<'a, 'r, S::$writer>;

        fn $method(self, $($name: $type),*) -> Result<Self::$writer, S::Error> {
            Ok(self.0.around(self.1.$method($($name),*)?))
        }
    )+};
}

impl<'a, 'r, S: Serializer> Serializer for Within<'a, 'r, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_str(self, text: &str) -> Result<S::Ok, S::Error> {
        let Context { replace, kind, is_key } = self.0;
        // Serde writes the names of flattened fields as keys.
        if is_key && kind.is_none() && text.parse::<IpAddr>().is_err() {
            return self.1.serialize_str(text);
        }
        self.1.serialize_str(&replace.borrow_mut()(kind, text))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &'static str, value: &T) -> Result<S::Ok, S::Error> {
        self.1.serialize_newtype_struct(name, &Context { kind: name.parse().ok(), ..self.0 }.around(value))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.1.serialize_some(&self.0.around(value))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.1.serialize_newtype_variant(name, index, variant, &self.0.around(value))
    }

    unchanged! {
        serialize_bool(value: bool),
        serialize_i8(value: i8),
        serialize_i16(value: i16),
        serialize_i32(value: i32),
        serialize_i64(value: i64),
        serialize_u8(value: u8),
        serialize_u16(value: u16),
        serialize_u32(value: u32),
        serialize_u64(value: u64),
        serialize_f32(value: f32),
        serialize_f64(value: f64),
        serialize_char(value: char),
        serialize_bytes(value: &[u8]),
        serialize_none(),
        serialize_unit(),
        serialize_unit_struct(name: &'static str),
        serialize_unit_variant(name: &'static str, index: u32, variant: &'static str),
    }

    compound! {
        SerializeSeq: serialize_seq(length: Option<usize>),
        SerializeTuple: serialize_tuple(length: usize),
        SerializeTupleStruct: serialize_tuple_struct(name: &'static str, length: usize),
        SerializeTupleVariant: serialize_tuple_variant(name: &'static str, index: u32, variant: &'static str, length: usize),
        SerializeMap: serialize_map(length: Option<usize>),
        SerializeStruct: serialize_struct(name: &'static str, length: usize),
        SerializeStructVariant: serialize_struct_variant(name: &'static str, index: u32, variant: &'static str, length: usize),
    }
}

macro_rules! writers {
    ($($writer:ident: $method:ident($($key:ident)?),)+) => {$(
        impl<S: ser::$writer> ser::$writer for Within<'_, '_, S> {
            type Ok = S::Ok;
            type Error = S::Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $($key: &'static str,)? value: &T) -> Result<(), S::Error> {
                self.1.$method($($key,)? &self.0.around(value))
            }

            fn end(self) -> Result<S::Ok, S::Error> {
                self.1.end()
            }
        }
    )+};
}

writers! {
    SerializeSeq: serialize_element(),
    SerializeTuple: serialize_element(),
    SerializeTupleStruct: serialize_field(),
    SerializeTupleVariant: serialize_field(),
    SerializeStruct: serialize_field(key),
    SerializeStructVariant: serialize_field(key),
}

impl<S: ser::SerializeMap> ser::SerializeMap for Within<'_, '_, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), S::Error> {
        self.1.serialize_key(&Context { is_key: true, ..self.0 }.around(key))
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), S::Error> {
        self.1.serialize_value(&self.0.around(value))
    }

    fn end(self) -> Result<S::Ok, S::Error> {
        self.1.end()
    }
}
