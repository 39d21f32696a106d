//! Messages with a different value in every field, so that no two fields can be confused.

use bytes::Bytes;

use crate::wire::{Float64, Hidden};
use crate::{ErrorCode, TopicId};

pub(crate) struct Sampler {
    pub(crate) version: i16,
    /// Whether to make null what can be.
    pub(crate) nulls: bool,
    /// Flags have too few values to be told apart at once, so they take turns at being set.
    pub(crate) flags: u8,
    pub(crate) counter: u8,
}

impl Sampler {
    fn next(&mut self) -> u8 {
        self.counter = self.counter % 120 + 1;
        self.counter
    }
}

pub(crate) trait Sample {
    fn sample(sampler: &mut Sampler, nullable: bool) -> Self;
    /// The value as `kafka-protocol` prints its own, less the names of structs.
    fn describe(&self) -> String;
}

macro_rules! sample_struct {
    ($name:ident { $($field:ident [$versions:expr $(, $nullable:expr)?])* }) => {
        impl $crate::tests::sample::Sample for $name {
            fn sample(sampler: &mut $crate::tests::sample::Sampler, _: bool) -> Self {
                let mut this = Self::default();
                $(if ($versions).contains(&sampler.version) {
                    let nullable = true $(&& ($nullable).contains(&sampler.version))?;
                    this.$field = $crate::tests::sample::Sample::sample(sampler, nullable);
                })*
                this
            }

            fn describe(&self) -> String {
                let fields = [$(format!("{}: {}", stringify!($field), self.$field.describe())),*];
                format!("{{ {} }}", fields.join(", "))
            }
        }
    };
}
pub(crate) use sample_struct;

macro_rules! sample_plain {
    ($($type:ty: $make:expr;)*) => {$(
        impl Sample for $type {
            fn sample(sampler: &mut Sampler, _: bool) -> Self {
                $make(sampler.next())
            }

            fn describe(&self) -> String {
                format!("{self:?}")
            }
        }
    )*};
}

sample_plain! {
    i8: |n| n as i8;
    i16: |n| i16::from_be_bytes([n, 0x81]);
    i32: |n| i32::from_be_bytes([n, 1, 2, 0x83]);
    i64: |n| i64::from_be_bytes([n, 1, 2, 3, 4, 5, 6, 0x87]);
    // Some are long enough for a two-byte varint.
    String: |n| format!("é{n}").repeat(if n % 8 == 0 { 50 } else { 1 });
    Bytes: |n| Bytes::from(format!("records {n}"));
}

impl Sample for bool {
    fn sample(sampler: &mut Sampler, _: bool) -> Self {
        sampler.flags = sampler.flags.rotate_right(1);
        sampler.flags & 1 != 0
    }

    fn describe(&self) -> String {
        self.to_string()
    }
}

impl Sample for ErrorCode {
    fn sample(sampler: &mut Sampler, _: bool) -> Self {
        Self(i16::sample(sampler, false))
    }

    fn describe(&self) -> String {
        self.0.to_string()
    }
}

impl Sample for Float64 {
    fn sample(sampler: &mut Sampler, _: bool) -> Self {
        Self(f64::from(sampler.next()) + 0.1)
    }

    fn describe(&self) -> String {
        format!("{:?}", self.0)
    }
}

impl Sample for Hidden {
    fn sample(sampler: &mut Sampler, _: bool) -> Self {
        Self(Bytes::sample(sampler, false))
    }

    fn describe(&self) -> String {
        self.0.describe()
    }
}

impl Sample for TopicId {
    fn sample(sampler: &mut Sampler, _: bool) -> Self {
        let first = sampler.next();
        Self(std::array::from_fn(|index| first + index as u8))
    }

    fn describe(&self) -> String {
        let hex = format!("{:032x}", u128::from_be_bytes(self.0));
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    }
}

impl<T: Sample> Sample for Option<T> {
    fn sample(sampler: &mut Sampler, nullable: bool) -> Self {
        (!(nullable && sampler.nulls)).then(|| T::sample(sampler, false))
    }

    fn describe(&self) -> String {
        self.as_ref().map_or("None".into(), |value| format!("Some({})", value.describe()))
    }
}

impl<T: Sample + crate::wire::Element> Sample for Vec<T> {
    fn sample(sampler: &mut Sampler, _: bool) -> Self {
        vec![T::sample(sampler, false), T::sample(sampler, false)]
    }

    fn describe(&self) -> String {
        format!("[{}]", self.iter().map(T::describe).collect::<Vec<_>>().join(", "))
    }
}

impl Sample for Vec<Bytes> {
    fn sample(sampler: &mut Sampler, _: bool) -> Self {
        vec![Bytes::sample(sampler, false)]
    }

    fn describe(&self) -> String {
        Some(Bytes::from(self.concat())).describe()
    }
}
