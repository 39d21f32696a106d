//! Holding copies in mid-flight.

use millrace_loadgen::{Options, run};
use millrace_protocol::ErrorCode;
use millrace_protocol::messages::IncrementalAlterConfigsRequest;
use millrace_protocol::messages::incremental_alter_configs::{
    AlterConfigsResource, AlterableConfig,
};

use crate::cluster::rig::Rig;
use crate::process::PATIENCE;

const BROKER_RESOURCE: i8 = 4;

/// `None` removes the limit.
fn limit(rig: &mut Rig, bytes_per_s: Option<u64>) {
    let setting = AlterableConfig {
        name: "leader.replication.throttled.rate".into(),
        config_operation: bytes_per_s.is_none().into(),
        value: bytes_per_s.map(|rate| rate.to_string()),
    };
    let resources = vec![AlterConfigsResource {
        resource_type: BROKER_RESOURCE,
        resource_name: String::new(),
        configs: vec![setting],
    }];
    let request = IncrementalAlterConfigsRequest { resources, validate_only: false };
    assert_eq!(rig.client(1).call(&request).responses[0].error_code, ErrorCode::NONE);
}

/// From now on no copy of a partition of the load can finish. Each gets 3 MB, which is more than
/// any first burst, and then goes at a rate at which that takes longer than a test may wait.
pub(super) fn hold_copies(rig: &mut Rig) {
    let ballast = Options {
        topic: "load".into(),
        consumers: 0,
        record_size: 100_000,
        records: Some(180),
        timeout: PATIENCE,
        quiet: true,
        ..Options::new(rig.broker_address(1))
    };
    run(&ballast).unwrap();
    limit(rig, Some(1000));
}

pub(super) fn release_copies(rig: &mut Rig) {
    limit(rig, None);
}
