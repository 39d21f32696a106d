//! A broker with two connections: its administrator's, and that of a user who begins with no ACL.

use std::io::{Read, Write};

use bytes::Buf;
use millrace_protocol::messages::create_acls::AclCreation;
use millrace_protocol::messages::delete_acls::DeleteAclsFilter;
use millrace_protocol::messages::*;
use millrace_protocol::{ErrorCode, Output, Request, TopicId, decode_response, encode_request};

use super::requests;
use crate::client::Client;
use crate::process::until;
use crate::secure::rig::{Secured, TlsClient};

pub(super) const PASSWORD: &str = "the-password-of-ann";
pub(super) const ANN: &str = "User:ann";

/// These two have Kafka's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum On {
    Topic = 2,
    Group,
    Cluster,
    TransactionalId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Right {
    Read = 3,
    Write,
    Create,
    Delete,
    Alter,
    Describe,
    ClusterAction,
    DescribeConfigs,
    AlterConfigs,
    IdempotentWrite,
}

/// As a field of authorized operations.
pub(super) fn bits(rights: &[Right]) -> i32 {
    rights.iter().map(|right| 1 << *right as i32).sum()
}

/// It allows ann something, from this host.
pub(super) fn acl(right: Right, on: On, name: &str) -> AclCreation {
    AclCreation {
        resource_type: on as i8,
        resource_name: if on == On::Cluster { "kafka-cluster" } else { name }.into(),
        principal: ANN.into(),
        host: "127.0.0.1".into(),
        operation: right as i8,
        permission_type: 3,
        ..Default::default()
    }
}

pub(super) fn acls_of(principal: &str) -> DeleteAclsFilter {
    const ANY: i8 = 1;
    DeleteAclsFilter {
        principal_filter: Some(principal.into()),
        resource_type_filter: ANY,
        pattern_type_filter: ANY,
        operation: ANY,
        permission_type: ANY,
        ..Default::default()
    }
}

pub(crate) fn call_at<R: Request>(
    client: &mut Client<impl Read + Write>,
    version: i16,
    request: &R,
) -> R::Response {
    let (stream, mut output, mut size) = (&mut client.0, Output::new(), [0; 4]);
    encode_request(&mut output, version, 0, Some("test"), request);
    stream.write_all(&output.copy_to_bytes(output.len())).unwrap();
    stream.read_exact(&mut size).unwrap();
    let mut frame = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut frame).unwrap();
    decode_response::<R>(frame.into(), version, usize::MAX).unwrap().body
}

/// The names of the errors anywhere in a response as `{:?}` shows it, in order and without runs.
pub(crate) fn errors_in(shown: &str) -> String {
    let shown = shown.replace(" partition_error_code: ", " error_code: ");
    let codes = shown.split(" error_code: ").skip(1).filter_map(|it| it.split([',', ' ']).next());
    let mut codes: Vec<_> = codes.filter(|code| *code != "NONE").collect();
    codes.dedup();
    codes.join(" ")
}

pub(super) struct Scene {
    pub admin: TlsClient,
    pub ann: TlsClient,
    pub broker: Secured,
}

impl Scene {
    pub(super) fn start() -> Self {
        let broker = Secured::start(&["--host", "127.0.0.1"]);
        let mut admin = broker.admin();
        let stored = admin.call(&requests::set_user("ann"));
        assert_eq!(stored.results[0].error_code, ErrorCode::NONE);
        Self { ann: broker.login("ann", PASSWORD), admin, broker }
    }

    /// The errors that ann gets.
    pub(super) fn errors<R: Request>(&mut self, request: &R) -> String {
        errors_in(&format!("{:?}", self.ann.call(request)))
    }

    pub(super) fn store(&mut self, creations: Vec<AclCreation>) {
        let response = self.admin.call(&CreateAclsRequest { creations });
        assert_eq!(errors_in(&format!("{response:?}")), "", "{response:?}");
    }

    pub(super) fn allow(&mut self, right: Right, on: On, name: &str) {
        self.store(vec![acl(right, on, name)]);
    }

    pub(super) fn deny(&mut self, right: Right, on: On, name: &str) {
        self.store(vec![AclCreation { permission_type: 2, ..acl(right, on, name) }]);
    }

    pub(super) fn revoke_all(&mut self) {
        let response = self.admin.call(&DeleteAclsRequest { filters: vec![acls_of(ANN)] });
        assert_eq!(response.filter_results[0].error_code, ErrorCode::NONE);
    }

    /// With one partition, which holds one record.
    pub(super) fn create(&mut self, name: &str) -> TopicId {
        self.admin.create(name, 1, &[]);
        assert_eq!(self.admin.produce(name, 0, b"first"), (ErrorCode::NONE, 0));
        self.admin.call(&requests::metadata(&[name])).topics[0].topic_id
    }

    /// Makes a group, once its coordinator serves.
    pub(super) fn commit(&mut self, group: &str, topics: &[&str]) {
        self.admin.call(&requests::find_coordinator(0, &[group]));
        until("the offsets are committed", || {
            let response = self.admin.call(&requests::commit(group, topics, 0));
            errors_in(&format!("{response:?}")).is_empty().then_some(())
        });
    }
}
