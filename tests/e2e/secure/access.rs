//! The requests that describe and change ACLs, users and quotas.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use millrace_protocol::ErrorCode;
use millrace_protocol::messages::alter_client_quotas::{EntityData, EntryData, OpData};
use millrace_protocol::messages::alter_user_scram_credentials::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use millrace_protocol::messages::create_acls::AclCreation;
use millrace_protocol::messages::delete_acls::DeleteAclsFilter;
use millrace_protocol::messages::describe_client_quotas::ComponentData;
use millrace_protocol::messages::describe_user_scram_credentials::UserName;
use millrace_protocol::messages::*;
use millrace_protocol::wire::Float64;
use millrace_security::Secret;
use millrace_security::sasl::Mechanism;
use millrace_security::scram::{Credential, Hash};

use super::rig::{ADMIN_PASSWORD, Secured, TlsClient, log_in};
use crate::client::Client;
use crate::process::{Process, broker_command, directory};

const NONE: ErrorCode = ErrorCode::NONE;
const INVALID: ErrorCode = ErrorCode::INVALID_REQUEST;

const ANY: i8 = 1;
const MATCH: i8 = 2;
const LITERAL: i8 = 3;
const PREFIXED: i8 = 4;
const READ: i8 = 3;
const WRITE: i8 = 4;

const PASSWORD: &str = "the-password-of-ann";
const SALT: &[u8] = b"a salt for the test";
const PRODUCE: &str = "producer_byte_rate";
const FETCH: &str = "consumer_byte_rate";

/// Allows ann an operation on topics.
fn allow(resource_pattern_type: i8, name: &str, operation: i8) -> AclCreation {
    AclCreation {
        resource_type: 2,
        resource_name: name.into(),
        resource_pattern_type,
        principal: "User:ann".into(),
        host: "*".into(),
        operation,
        permission_type: 3,
    }
}

fn create(client: &mut Client<impl Read + Write>, creations: Vec<AclCreation>) -> Vec<ErrorCode> {
    let results = client.call(&CreateAclsRequest { creations }).results;
    results.into_iter().map(|it| it.error_code).collect()
}

/// Ann's, each pattern with its operations.
fn acls(
    client: &mut Client<impl Read + Write>,
    pattern_type_filter: i8,
    name: Option<&str>,
) -> Result<String, ErrorCode> {
    let response = client.call(&DescribeAclsRequest {
        resource_type_filter: ANY,
        resource_name_filter: name.map(Into::into),
        pattern_type_filter,
        principal_filter: Some("User:ann".into()),
        host_filter: None,
        operation: ANY,
        permission_type: ANY,
    });
    let rows = response.resources.iter().map(|it| {
        let operations = Vec::from_iter(it.acls.iter().map(|acl| acl.operation));
        let end = if it.pattern_type == PREFIXED { "*" } else { "" };
        format!("{}{end} {operations:?}", it.resource_name)
    });
    listed(response.error_code, rows)
}

fn listed(code: ErrorCode, rows: impl Iterator<Item = String>) -> Result<String, ErrorCode> {
    if code.is_error() { Err(code) } else { Ok(rows.collect::<Vec<_>>().join(", ")) }
}

fn by_operation(operation: i8) -> DeleteAclsFilter {
    DeleteAclsFilter {
        resource_type_filter: ANY,
        pattern_type_filter: ANY,
        operation,
        permission_type: ANY,
        ..Default::default()
    }
}

fn check_acls(admin: &mut TlsClient) {
    let (good, t) = ([(LITERAL, "t", READ), (LITERAL, "t", WRITE), (PREFIXED, "t", READ)], "t");
    let good = Vec::from(good.map(|(pattern, name, operation)| allow(pattern, name, operation)));
    assert_eq!(create(admin, good), [NONE; 3]);
    let mixed = vec![
        allow(MATCH, t, READ),
        allow(LITERAL, t, ANY),
        allow(LITERAL, t, READ),
        allow(LITERAL, "", READ),
        AclCreation { resource_type: 4, ..allow(LITERAL, t, READ) },
    ];
    assert_eq!(create(admin, mixed), [INVALID, INVALID, NONE, INVALID, INVALID]);
    for (pattern, name, expected) in [
        (ANY, None, Ok("t [3, 4], t* [3]")),
        (LITERAL, Some(t), Ok("t [3, 4]")),
        (MATCH, Some("tea"), Ok("t* [3]")),
        (ANY, Some("tea"), Ok("")),
        (0, None, Err(INVALID)),
    ] {
        assert_eq!(acls(admin, pattern, name), expected.map(String::from));
    }

    let filters = [WRITE, 99, 9].map(by_operation).into();
    let results = admin.call(&DeleteAclsRequest { filters }).filter_results;
    let counts = Vec::from_iter(results.iter().map(|it| (it.error_code, it.matching_acls.len())));
    assert_eq!(counts, [(NONE, 1), (INVALID, 0), (NONE, 0)]);
    let gone = &results[0].matching_acls[0];
    assert_eq!((&*gone.resource_name, &*gone.principal, gone.operation), (t, "User:ann", WRITE));
}

fn set(name: &str, hash: Hash) -> ScramCredentialUpsertion {
    ScramCredentialUpsertion {
        name: name.into(),
        mechanism: if hash == Hash::Sha256 { 1 } else { 2 },
        iterations: 4100,
        salt: SALT.to_vec().into(),
        salted_password: hash.stretch(&Secret::new(PASSWORD), SALT, 4100).expose().to_vec().into(),
    }
}

fn alter_users(
    client: &mut Client<impl Read + Write>,
    deletions: &[(&str, i8)],
    upsertions: Vec<ScramCredentialUpsertion>,
) -> String {
    let deletion =
        |&(name, mechanism): &(&str, i8)| ScramCredentialDeletion { name: name.into(), mechanism };
    let deletions = deletions.iter().map(deletion).collect();
    let results = client.call(&AlterUserScramCredentialsRequest { deletions, upsertions }).results;
    listed(NONE, results.iter().map(|it| format!("{} {}", it.user, it.error_code))).unwrap()
}

fn users(client: &mut Client<impl Read + Write>, names: &[&str]) -> String {
    let users = Some(names.iter().map(|&name| UserName { name: name.into() }).collect());
    let response = client.call(&DescribeUserScramCredentialsRequest { users });
    let rows = response.results.iter().map(|it| {
        let found = it.credential_infos.iter().map(|it| (it.mechanism, it.iterations));
        format!("{} {} {:?}", it.user, it.error_code, Vec::from_iter(found))
    });
    listed(response.error_code, rows).unwrap()
}

fn check_users(admin: &mut TlsClient) {
    let (ann, bob) = (set("ann", Hash::Sha256), set("bob", Hash::Sha256));
    let three = vec![ann.clone(), bob.clone(), set("ann", Hash::Sha512)];
    assert_eq!(alter_users(admin, &[], three), "ann NONE, bob NONE");
    for (bad, expected) in [
        (ScramCredentialUpsertion { mechanism: 0, ..ann.clone() }, "UNSUPPORTED_SASL_MECHANISM"),
        (ScramCredentialUpsertion { mechanism: 2, ..ann.clone() }, "UNACCEPTABLE_CREDENTIAL"),
        (ScramCredentialUpsertion { iterations: -1, ..ann.clone() }, "UNACCEPTABLE_CREDENTIAL"),
    ] {
        assert_eq!(alter_users(admin, &[], vec![bad]), format!("ann {expected}"));
    }
    assert_eq!(
        alter_users(admin, &[("ann", 2)], vec![ann, bob.clone(), bob]),
        "ann DUPLICATE_RESOURCE, bob DUPLICATE_RESOURCE"
    );
    assert_eq!(
        alter_users(admin, &[("bob", 1), ("cy", 1)], Vec::new()),
        "bob NONE, cy RESOURCE_NOT_FOUND"
    );
    assert_eq!(
        users(admin, &["ann", "bob", "ann"]),
        "ann DUPLICATE_RESOURCE [], bob RESOURCE_NOT_FOUND []"
    );
}

/// From `user=ann client-id`, where a type without a name is its default.
fn quota(entity: &str, operations: &[(&str, Option<f64>)]) -> EntryData {
    let part = |text: &str| {
        let mut words = text.split('=').map(String::from);
        EntityData { entity_type: words.next().unwrap(), entity_name: words.next() }
    };
    let operation = |&(key, value): &(&str, Option<f64>)| OpData {
        key: key.into(),
        value: Float64(value.unwrap_or_default()),
        remove: value.is_none(),
    };
    let entity = entity.split_whitespace().map(part).collect();
    EntryData { entity, ops: operations.iter().map(operation).collect() }
}

fn alter_quotas(
    client: &mut Client<impl Read + Write>,
    entries: Vec<EntryData>,
    validate_only: bool,
) -> Vec<ErrorCode> {
    let results = client.call(&AlterClientQuotasRequest { entries, validate_only }).entries;
    results.into_iter().map(|it| it.error_code).collect()
}

type Component<'a> = (&'a str, i8, Option<&'a str>);

/// Each entity as its names, with `?` for a default, and its rates by their initials.
fn quotas(
    client: &mut Client<impl Read + Write>,
    components: &[Component<'_>],
    strict: bool,
) -> Result<String, ErrorCode> {
    let component = |&(kind, match_type, name): &Component<'_>| ComponentData {
        entity_type: kind.into(),
        match_type,
        _match: name.map(Into::into),
    };
    let components = components.iter().map(component).collect();
    let response = client.call(&DescribeClientQuotasRequest { components, strict });
    let rows = response.entries.iter().flatten().map(|it| {
        let names = it.entity.iter().map(|part| part.entity_name.clone().unwrap_or("?".into()));
        let rates = it.values.iter().map(|rate| format!("{:.1}={}", rate.key, rate.value.0));
        names.chain(rates).collect::<Vec<_>>().join(" ")
    });
    listed(response.error_code, rows)
}

const QUOTAS: &str = "ann ? c=2000, ann p=1000, app p=3000";

fn check_quotas(admin: &mut TlsClient) {
    let rate = [(PRODUCE, Some(3000.0))];
    let good = vec![
        quota("user=ann", &[(PRODUCE, Some(1000.0)), (FETCH, Some(5.0))]),
        quota("client-id user=ann", &[(FETCH, Some(2000.0))]),
        quota("client-id=app", &rate),
    ];
    assert_eq!(alter_quotas(admin, good, false), [NONE; 3]);
    let removal = quota("user=ann", &[(FETCH, None), ("request_percentage", None)]);
    assert_eq!(alter_quotas(admin, vec![removal], false), [NONE]);
    assert_eq!(alter_quotas(admin, vec![quota("user=bob", &rate)], true), [NONE]);

    let mut bad = Vec::from(["", "user=", "user=a user=b", "ip=::1"].map(|it| quota(it, &rate)));
    for (value, user) in [0.0, -1.0, 1.5, f64::NAN, f64::INFINITY].into_iter().zip(1..=5) {
        bad.push(quota(&format!("user={user}"), &[(PRODUCE, Some(value))]));
    }
    bad.push(quota("user=c", &[(PRODUCE, Some(1.0)), ("request_percentage", Some(1.0))]));
    bad.push(quota("user=d", &[(PRODUCE, Some(1.0)), (PRODUCE, None)]));
    bad.extend([quota("user=e client-id", &rate), quota("client-id user=e", &rate)]);
    assert_eq!(alter_quotas(admin, bad, false), [INVALID; 12]);

    let ann = ("user", 0, Some("ann"));
    let mut check = |components: &[Component<'_>], strict, expected: Result<&str, ErrorCode>| {
        assert_eq!(quotas(admin, components, strict), expected.map(String::from), "{components:?}");
    };
    check(&[], false, Ok(QUOTAS));
    check(&[], true, Ok(""));
    check(&[ann], false, Ok("ann ? c=2000, ann p=1000"));
    check(&[ann], true, Ok("ann p=1000"));
    check(&[("client-id", 1, None)], false, Ok("ann ? c=2000"));
    check(&[("client-id", 2, None)], false, Ok("ann ? c=2000, app p=3000"));
    check(&[("ip", 2, None)], false, Ok(""));
    check(&[("ip", 2, None), ann], false, Err(INVALID));
    check(&[ann, ann], false, Err(INVALID));
    check(&[("user", 0, None)], false, Err(INVALID));
    check(&[("user", 3, None)], false, Err(INVALID));
    check(&[("group", 2, None)], false, Err(ErrorCode::UNSUPPORTED_VERSION));
}

fn is_on_disk(path: &Path, wanted: &[u8]) -> bool {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().any(|it| is_on_disk(&it.unwrap().path(), wanted));
    }
    // Reserves are large, and were never written.
    let mut start = Vec::new();
    fs::File::open(path).unwrap().take(1 << 20).read_to_end(&mut start).unwrap();
    memchr::memmem::find(&start, wanted).is_some()
}

#[test]
fn acls_users_and_quotas_are_checked_and_outlive_a_crash_without_a_password_on_disk() {
    let mut broker = Secured::start(&[]);
    let mut admin = broker.admin();
    check_acls(&mut admin);
    check_users(&mut admin);
    check_quotas(&mut admin);
    broker.login("ann", PASSWORD);

    let output = broker.process.output();
    drop(broker.process);
    let data = broker.keys.data();
    for password in [PASSWORD, ADMIN_PASSWORD] {
        assert!(!is_on_disk(&data, password.as_bytes()) && !output.contains(password));
    }
    for hash in [Hash::Sha256, Hash::Sha512] {
        let salted = set("ann", hash).salted_password;
        assert!(!is_on_disk(&data, &salted));
        assert!(is_on_disk(&data, &Credential::from_salted(hash, &salted, SALT, 4100).stored_key));
    }

    (broker.process, broker.address) = broker.keys.start(&[]);
    let mut admin = broker.admin();
    assert_eq!(acls(&mut admin, ANY, None).unwrap(), "t [3], t* [3]");
    assert_eq!(quotas(&mut admin, &[], false).unwrap(), QUOTAS);
    assert_eq!(
        users(&mut admin, &[]),
        "admin NONE [(1, 4096), (2, 4096)], ann NONE [(1, 4100), (2, 4100)]"
    );
    log_in(&mut broker.connect(), Mechanism::Scram(Hash::Sha512), "ann", PASSWORD).unwrap();
}

#[test]
fn without_authentication_only_acls_are_refused() {
    let data = directory();
    let mut broker = Process::spawn(&mut broker_command(data.path(), 1));
    let (mut client, disabled) = (Client::connect(&broker.address()), ErrorCode::SECURITY_DISABLED);
    assert_eq!(create(&mut client, vec![allow(LITERAL, "t", READ)]), [disabled]);
    assert_eq!(acls(&mut client, ANY, None), Err(disabled));
    let deleted = client.call(&DeleteAclsRequest { filters: vec![by_operation(ANY)] });
    assert_eq!(deleted.filter_results[0].error_code, disabled);

    assert_eq!(alter_users(&mut client, &[], vec![set("ann", Hash::Sha256)]), "ann NONE");
    assert_eq!(users(&mut client, &[]), "ann NONE [(1, 4100)]");
    let entries = vec![quota("client-id", &[(FETCH, Some(7.0))])];
    assert_eq!(alter_quotas(&mut client, entries, false), [NONE]);
    assert_eq!(quotas(&mut client, &[], false).unwrap(), "? c=7");
}
