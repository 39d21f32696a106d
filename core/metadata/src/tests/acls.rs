use std::fmt::Debug;

use super::*;

fn named<T: Copy + Debug>(all: &[T], name: &str) -> T {
    *all.iter().find(|each| format!("{each:?}").eq_ignore_ascii_case(name)).unwrap()
}

/// From `allow ann Read Topic t 10.0.0.1`. The host may be left out, and `t*` is a prefix.
pub(super) fn acl(text: &str) -> Acl {
    let words: Vec<_> = text.split(' ').collect();
    let prefix = words[4].strip_suffix('*').filter(|prefix| !prefix.is_empty());
    Acl {
        permission: named(Permission::ALL, words[0]),
        principal: format!("User:{}", words[1]),
        operation: named(Operation::ALL, words[2]),
        resource_type: named(ResourceType::ALL, words[3]),
        pattern_type: prefix.map_or(PatternType::Literal, |_| PatternType::Prefixed),
        name: prefix.unwrap_or(words[4]).into(),
        host: words.get(5).copied().unwrap_or("*").into(),
    }
}

fn rig_with(acls: &str) -> Rig {
    let mut rig = Rig::with_brokers(&[]);
    let acls = acls.split(", ").filter(|text| !text.is_empty()).map(acl).collect();
    assert!(rig.access(AccessChange::CreateAcls(acls)).iter().all(Result::is_ok));
    rig
}

fn ann_at(address: &str) -> Caller<'static> {
    Caller { principal: "User:ann", address: address.parse().ok() }
}

fn delete(rig: &mut Rig, filters: Vec<AclFilter>) -> Vec<Result<usize, AccessError>> {
    let Outcome::AclsDeleted(results) = rig.apply(Command::DeleteAcls(filters)) else { panic!() };
    results.into_iter().map(|result| result.map(|acls| acls.len())).collect()
}

#[test]
fn what_ann_may_do_to_the_topic_orders() {
    let all = "Read Write Create Delete Alter Describe DescribeConfigs AlterConfigs";
    for (acls, expected) in [
        ("", ""),
        ("allow ann Read Topic orders", "Read Describe"),
        ("allow ann Write Topic *", "Write Describe"),
        ("allow ann Delete Topic ord*", "Delete Describe"),
        ("allow * Alter Topic orders*", "Alter Describe"),
        ("allow ann Create Topic orders", "Create"),
        ("allow ann AlterConfigs Topic orders", "DescribeConfigs AlterConfigs"),
        ("allow ann All Topic orders", all),
        ("allow bob All Topic *, allow Ann All Topic *, allow ann All Group *", ""),
        ("allow ann All Topic ord, allow ann All Topic orders2*, allow ann All Topic **", ""),
        ("allow ann Read Topic orders 10.0.0.1", "Read Describe"),
        ("allow ann Read Topic orders 10.0.0.2, allow ann Read Topic orders localhost", ""),
        ("allow ann All Topic orders, deny * All Topic o*", ""),
        ("allow * Read Topic *, deny ann Read Topic orders", "Describe"),
        ("allow ann Read Topic orders, deny ann Describe Topic *", "Read"),
        ("allow ann Read Topic orders, deny ann All Topic * 10.0.0.2", "Read Describe"),
        ("allow ann Read Topic orders, deny ann All Topic * 10.0.0.1", ""),
        (
            "allow ann Create Topic o*, allow ann Read Topic oa*, allow ann Write Topic orde*",
            "Write Create Describe",
        ),
    ] {
        let (cluster, ann) = (rig_with(acls).cluster, ann_at("10.0.0.1"));
        let mut bits = 0;
        for name in all.split(' ') {
            let operation = named(Operation::ALL, name);
            let is_expected = expected.split(' ').any(|each| each == name);
            let is_allowed = cluster.allows(ann, operation, ResourceType::Topic, "orders");
            assert_eq!(is_allowed, is_expected, "{name} under {acls}");
            bits |= i32::from(is_expected) << operation.code();
        }
        assert_eq!(cluster.authorized_operations(ann, ResourceType::Topic, "orders"), bits);
    }
}

#[test]
fn hosts_are_compared_as_addresses() {
    for (host, address, expected) in [
        ("0:0:0:0:0:0:0:1", "::1", true),
        ("127.0.0.1", "::ffff:127.0.0.1", true),
        ("127.0.0.1", "::1", false),
        ("*", "unknown", true),
        ("unknown", "unknown", false),
    ] {
        let cluster = rig_with(&format!("allow ann Read Group g {host}")).cluster;
        let is_allowed = cluster.allows(ann_at(address), Operation::Read, ResourceType::Group, "g");
        assert_eq!(is_allowed, expected, "{host} and {address}");
    }
}

#[test]
fn whether_ann_may_write_to_any_topic() {
    for (acls, expected) in [
        ("", false),
        ("allow ann Write Topic t", true),
        ("allow * All Topic t*", true),
        ("allow ann Read Topic *, allow ann Write Group *, allow bob Write Topic *", false),
        ("allow ann Write Topic t 10.0.0.2", false),
        ("allow ann Write Topic t, deny * Write Topic t", false),
        ("allow ann Write Topic t*, deny ann Write Topic t", true),
        ("allow ann Write Topic t*, deny ann Write Topic tt*", true),
        ("allow ann Write Topic tt*, allow ann Write Topic t, deny ann All Topic t*", false),
        ("allow ann Write Topic *, deny ann Write Topic t*, deny ann Write Topic **", true),
        ("allow ann Write Topic *, allow ann Write Topic t, deny * Write Topic *", false),
    ] {
        let cluster = rig_with(acls).cluster;
        let found = cluster.allows_any(ann_at("10.0.0.1"), Operation::Write, ResourceType::Topic);
        assert_eq!(found, expected, "{acls}");
    }
}

/// `é` and `ê` share their first byte.
#[test]
fn the_index_agrees_with_a_search_of_every_acl() {
    let mut random = fastrand::Rng::with_seed(1);
    let word = |random: &mut fastrand::Rng, longest: usize| -> String {
        let length = random.usize(1..=longest);
        (0..length).map(|_| ['a', 'b', 'é', 'ê'][random.usize(..4)]).collect()
    };
    for _ in 0..40 {
        let texts = (0..24).map(|_| {
            let permission = ["allow", "allow", "deny"][random.usize(..3)];
            let (user, end) = (["ann", "*"][random.usize(..2)], ["", "*", "*"][random.usize(..3)]);
            format!("{permission} {user} Read Group {}{end}", word(&mut random, 4))
        });
        let cluster = rig_with(&texts.collect::<Vec<_>>().join(", ")).cluster;
        for _ in 0..100 {
            let name = word(&mut random, 5);
            let pattern = PatternFilter::Match;
            let filter = AclFilter { pattern, name: Some(name.clone()), ..AclFilter::default() };
            let least = cluster.acls(&filter).iter().map(|acl| acl.permission).min();
            let is_allowed =
                cluster.allows(ann_at(""), Operation::Read, ResourceType::Group, &name);
            assert_eq!(is_allowed, least == Some(Permission::Allow), "{name}");
        }
    }
}

#[test]
fn filters_find_and_delete_the_same_acls() {
    let all = [
        "allow ann Read Topic *",
        "deny * All Topic orders ::1",
        "allow ann Read Topic ord*",
        "allow bob Write Topic orders*",
        "allow bob Read Group orders",
    ];
    let any = AclFilter::default;
    let name = |pattern, name: &str| AclFilter { pattern, name: Some(name.into()), ..any() };
    let prefixed = PatternFilter::Only(PatternType::Prefixed);
    let cases: [(AclFilter, &[usize]); 12] = [
        (any(), &[0, 1, 2, 3, 4]),
        (name(PatternFilter::Any, "orders"), &[1, 3, 4]),
        (name(PatternFilter::Any, "*"), &[0]),
        (name(PatternFilter::Match, "orders"), &[0, 1, 2, 3, 4]),
        (name(PatternFilter::Match, "order"), &[0, 2]),
        (name(prefixed, "orders"), &[3]),
        (AclFilter { pattern: prefixed, ..any() }, &[2, 3]),
        (AclFilter { resource_type: Some(ResourceType::Group), ..any() }, &[4]),
        (AclFilter { principal: Some("User:ann".into()), ..any() }, &[0, 2]),
        (AclFilter { host: Some("::1".into()), ..any() }, &[1]),
        (AclFilter { operation: Some(Operation::Write), ..any() }, &[3]),
        (AclFilter { permission: Some(Permission::Deny), ..any() }, &[1]),
    ];
    for (filter, expected) in cases {
        let mut rig = rig_with(&all.join(", "));
        let found: Vec<_> = rig.cluster.acls(&filter).into_iter().cloned().collect();
        assert_eq!(found, Vec::from_iter(expected.iter().map(|&at| acl(all[at]))), "{filter:?}");
        assert_eq!(delete(&mut rig, vec![filter; 2]), [Ok(found.len()), Ok(found.len())]);
        let left = rig.cluster.acls(&any());
        assert!(left.len() + found.len() == all.len() && left.iter().all(|it| !found.contains(it)));
    }
}

#[test]
fn bad_acls_are_refused_and_repeated_ones_change_nothing() {
    let (mut rig, good) = (rig_with("allow ann Read Topic t"), || acl("allow ann Read Topic t"));
    let before = rig.cluster.clone();
    for (bad, words) in [
        (acl("allow ann Read Cluster *"), "kafka-cluster"),
        (Acl { name: String::new(), ..good() }, "from 1 to 512 bytes"),
        (Acl { name: "t".repeat(513), ..good() }, "from 1 to 512 bytes"),
        (Acl { principal: "ann".into(), ..good() }, "such as User:ann"),
        (Acl { principal: format!("User:{}", "a".repeat(513)), ..good() }, "at most 512 bytes"),
        (Acl { host: "h".repeat(256), ..good() }, "give an IP address"),
    ] {
        let results = rig.access(AccessChange::CreateAcls(vec![bad, good()]));
        let [Err(AccessError::Invalid(message)), Ok(())] = &results[..] else {
            panic!("{results:?}")
        };
        assert!(message.contains(words), "{message}");
    }
    assert!(rig.cluster == before && rig.cluster.has_same_acls(&before));
    rig.access(AccessChange::CreateAcls(vec![acl("deny ann Read Topic t")]));
    assert!(!rig.cluster.has_same_acls(&before));
}

#[test]
fn a_full_cluster_takes_only_an_administrator_and_can_be_emptied() {
    let (mut cluster, first) = (Cluster::default(), acl("allow ann Read Topic t"));
    let acls = (0..=limits::ACLS).map(|n| Acl { name: n.to_string(), ..first.clone() });
    let create = Command::AlterAccess(AccessChange::CreateAcls(acls.collect()));
    let Outcome::AccessAltered(results) = cluster.apply(&create).outcome else { panic!() };
    assert_eq!(results[limits::ACLS - 1..], [Ok(()), Err(AccessError::TooManyAcls)]);
    let admit = AccessChange::Administrator { name: "root".into(), credentials: Vec::new() };
    cluster.apply(&Command::AlterAccess(admit));

    let mut delete = |filters| {
        let Outcome::AclsDeleted(results) = cluster.apply(&Command::DeleteAcls(filters)).outcome
        else {
            panic!()
        };
        Vec::from_iter(results.into_iter().map(|result| result.map(|acls| acls.len())))
    };
    let nothing = AclFilter { permission: Some(Permission::Deny), ..AclFilter::default() };
    assert_eq!(delete(vec![nothing; 21])[19..], [Ok(0), Err(AccessError::TooManyFilters)]);
    let expected = [Ok(limits::ACLS + 4), Err(AccessError::TooManyFilters)];
    assert_eq!(delete(vec![AclFilter::default(); 2]), expected);
    assert_eq!(cluster.acls, Default::default());
}
