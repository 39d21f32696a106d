//! A message as a line of JSON. `consume` writes it and `produce` reads it, and no byte is lost.

use std::borrow::Cow;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{self, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const BASE64: &str = "base64";

/// An unknown field is refused and `value` is required, or any other JSON would be a tombstone.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "an object with a \"value\"")]
pub(super) struct Line<'a> {
    pub topic: Option<Cow<'a, str>>,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
    pub timestamp: Option<i64>,
    pub key: Option<Data<'a>>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub value: Option<Data<'a>>,
    #[serde(default)]
    pub headers: Vec<Header<'a>>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "a header with a \"key\" and a \"value\"")]
pub(super) struct Header<'a> {
    pub key: Cow<'a, str>,
    pub value: Option<Data<'a>>,
}

/// A string if the bytes are UTF-8, and otherwise `{"base64": "..."}`.
#[derive(Debug)]
pub(super) struct Data<'a>(pub Cow<'a, [u8]>);

impl Serialize for Data<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Ok(text) = str::from_utf8(&self.0) {
            return serializer.serialize_str(text);
        }
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry(BASE64, &BASE64_STANDARD.encode(&self.0))?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for Data<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DataVisitor).map(|bytes| Self(bytes.into()))
    }
}

struct DataVisitor;

impl<'de> Visitor<'de> for DataVisitor {
    type Value = Vec<u8>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string, null or {\"base64\": \"...\"}")
    }

    fn visit_str<E>(self, text: &str) -> Result<Vec<u8>, E> {
        Ok(text.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<u8>, A::Error> {
        let other = || de::Error::invalid_type(de::Unexpected::Other("another object"), &self);
        map.next_key::<String>()?.filter(|key| key == BASE64).ok_or_else(other)?;
        let text: String = map.next_value()?;
        if map.next_key::<de::IgnoredAny>()?.is_some() {
            return Err(other());
        }
        BASE64_STANDARD
            .decode(text)
            .map_err(|error| de::Error::custom(format!("bad base64: {error}")))
    }
}
