//! One registration drives both dispatch and ApiVersions.

use std::ops::RangeInclusive;

/// A request's key, and the versions to advertise.
pub(super) type Served = (i16, RangeInclusive<i16>);

/// Declares `SERVED` and `begin` for a family of requests.
macro_rules! served {
    ($($request:ty),* $(,)?) => {
        pub(in crate::handlers) const SERVED: &[crate::handlers::table::Served] = &[$((
            <$request as millrace_protocol::Request>::KEY,
            <$request as crate::handlers::Handler>::ADVERTISED,
        )),*];

        pub(in crate::handlers) async fn begin(
            key: i16,
            client: &std::rc::Rc<crate::handlers::Client>,
            pipeline: &crate::connection::Pipeline,
            frame: crate::connection::Frame,
        ) -> Result<crate::connection::Pending, crate::connection::Close> {
            match key {
                $(<$request as millrace_protocol::Request>::KEY => {
                    crate::handlers::call::begin::<$request>(client, pipeline, frame).await
                })*
                unknown => Err(crate::connection::Close::UnknownApi(unknown)),
            }
        }
    };
}

pub(super) use served as declare;

pub(super) fn has(table: &[Served], key: i16) -> bool {
    table.iter().any(|(served, _)| *served == key)
}
