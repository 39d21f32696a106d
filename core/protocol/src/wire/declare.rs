//! The macros with which messages are declared.

/// Declares structs with their defaults and their encoding at every version.
///
/// A field is `name: Type [versions]`, in wire order, then `= default` unless the default is the
/// type's own. Outside its versions a field is not written, and is read as its default. After the
/// versions may come:
///
/// - `null versions`, for an `Option` that only some versions let be null. In the others `None` is
///   written as empty, and a null is refused.
/// - `tag n`, for a tagged field, which is written only if it differs from its default. Declare
///   these in the order of their tags.
///
/// A type is an integer, `bool`, `Float64`, `String`, `TopicId`, `ErrorCode`, `Bytes`, `Hidden`,
/// another such struct, or a `Vec` of integers, strings, ids or structs. Strings, bytes, structs
/// and arrays may be in an `Option`. Decoding copies `Bytes`, but `Option<Bytes>` is record data:
/// it refers to the input, and cannot be tagged.
#[macro_export]
macro_rules! structs {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {$(
            $(#[$field_attribute:meta])*
            $field:ident: $type:ty
                [$versions:expr $(, null $nullable:expr)? $(, tag $tag:literal)?]
                $(= $default:expr)?,
        )*}
    )*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        $visibility struct $name {
            $($(#[$field_attribute])* pub $field: $type,)*
        }

        impl Default for $name {
            #[inline]
            fn default() -> Self {
                Self { $($field: $crate::structs!(@default $type $(, $default)?),)* }
            }
        }

        $crate::wire::sample_struct!($name { $($field [$versions $(, $nullable)?])* });

        impl $crate::wire::Element for $name {}
        impl $crate::wire::Struct for $name {}

        impl $crate::wire::Field for $name {
            fn read(reader: &mut $crate::wire::Reader<'_>) -> Result<Self, $crate::DecodeError> {
                let mut this = Self::default();
                $($crate::structs!(@if_tagged [$($tag)?] {} else {
                    if reader.within($versions) {
                        this.$field = $crate::structs!(@read reader $(, $nullable)?);
                    }
                });)*
                reader.tagged_fields(|_tag, _reader| {
                    $($(if _tag == $tag && _reader.within($versions) {
                        this.$field = $crate::wire::Field::read(_reader)?;
                    })?)*
                    Ok(())
                })?;
                Ok(this)
            }

            fn write(&self, writer: &mut $crate::wire::Writer<'_>) {
                $($crate::structs!(@if_tagged [$($tag)?] {} else {
                    if writer.within($versions) {
                        $crate::structs!(@write writer, self.$field $(, $nullable)?);
                    }
                });)*
                if writer.is_flexible() {
                    let _count = writer.start_tagged_fields();
                    $($crate::structs!(@if_tagged [$($tag)?] {
                        if writer.within($versions)
                            && self.$field != $crate::structs!(@default $type $(, $default)?)
                        {
                            writer.tagged_field(_count, &self.$field, $($tag)?);
                        }
                    } else {});)*
                }
            }
        }
    )*};

    (@default $type:ty) => { <$type>::default() };
    (@default $type:ty, $default:expr) => { $default };

    (@if_tagged [] $tagged:block else $plain:block) => { $plain };
    (@if_tagged [$tag:literal] $tagged:block else $plain:block) => { $tagged };

    (@read $reader:ident) => { $crate::wire::Field::read($reader)? };
    (@read $reader:ident, $nullable:expr) => {
        if $reader.within($nullable) {
            $crate::structs!(@read $reader)
        } else {
            Some($crate::structs!(@read $reader))
        }
    };

    (@write $writer:ident, $value:expr) => { $crate::wire::Field::write(&$value, $writer) };
    (@write $writer:ident, $value:expr, $nullable:expr) => {
        if $value.is_some() || $writer.within($nullable) {
            $crate::structs!(@write $writer, $value)
        } else {
            $crate::structs!(@write $writer, Some($value.clone().unwrap_or_default()))
        }
    };
}

/// Stands in, outside this crate's tests, for the macro that makes samples of a struct.
#[doc(hidden)]
#[macro_export]
macro_rules! no_sample {
    ($($ignored:tt)*) => {};
}

/// Pairs a request with its response, its key and its versions.
macro_rules! api {
    ($name:ident = $key:literal, versions $versions:expr, flexible from $flexible:literal,
        $request:ty => $response:ty) => {
        impl $crate::Request for $request {
            const NAME: &'static str = stringify!($name);
            const KEY: i16 = $key;
            const VERSIONS: std::ops::RangeInclusive<i16> = $versions;
            const FIRST_FLEXIBLE_VERSION: i16 = $flexible;
            type Response = $response;
        }
    };
}

pub(crate) use api;
