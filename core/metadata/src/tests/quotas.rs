use super::*;
use crate::QuotaKind::{Fetch, Produce};

/// From `user/client`, where `?` is the default and `-` is no such part.
fn change(entity: &str, kind: QuotaKind, rate: Option<u64>) -> QuotaChange {
    let part = |text: &str| match text {
        "-" => None,
        "?" => Some(QuotaName::Default),
        name => Some(QuotaName::Named(name.into())),
    };
    let (user, client_id) = entity.split_once('/').unwrap();
    let entity = QuotaEntity { user: part(user), client_id: part(client_id) };
    QuotaChange { entity, rates: vec![(kind, rate)] }
}

impl Rig {
    pub(super) fn set_quota(
        &mut self,
        entity: &str,
        kind: QuotaKind,
        rate: Option<u64>,
    ) -> Result<(), AccessError> {
        let changes = vec![change(entity, kind, rate)];
        self.access(AccessChange::AlterQuotas { changes, validate_only: false }).remove(0)
    }
}

#[test]
fn each_level_gives_way_to_the_next_in_kafkas_order() {
    let levels = ["ann/app", "ann/?", "ann/-", "?/app", "?/?", "?/-", "-/app", "-/?"];
    let mut rig = Rig::with_brokers(&[]);
    for (entity, rate) in levels.into_iter().zip(1..) {
        rig.set_quota(entity, Produce, Some(rate)).unwrap();
    }
    rig.set_quota("-/?", Fetch, Some(99)).unwrap();
    rig.apply(Command::Recover);
    let rate = |kind, user, id| rig.cluster.quota(kind, user, id).map(|it| it.bytes_per_second);
    assert_eq!([rate(Produce, "ann", ""), rate(Produce, "bob", "app")], [Some(2), Some(4)]);
    assert_eq!([rate(Produce, "bob", "other"), rate(Fetch, "ann", "app")], [Some(5), Some(99)]);

    for (entity, bytes_per_second) in levels.into_iter().zip(1..) {
        let (per_user, per_client) = (!entity.starts_with('-'), !entity.ends_with('-'));
        let expected = Quota { bytes_per_second, per_user, per_client };
        assert_eq!(rig.cluster.quota(Produce, "ann", "app"), Some(expected));
        rig.set_quota(entity, Produce, None).unwrap();
    }
    assert_eq!(rig.cluster.quota(Produce, "ann", "app"), None);
    assert!(rig.cluster.has_quotas());
    rig.set_quota("-/?", Fetch, None).unwrap();
    assert!(!rig.cluster.has_quotas());
}

#[test]
fn refusals_rehearsals_and_idle_removals_change_nothing() {
    let mut rig = Rig::with_brokers(&[]);
    let long = format!("-/{}", "c".repeat(513));
    for (entity, rate, words) in [
        ("-/-", 1, "needs a user"),
        ("/-", 1, "from 1 to 512 bytes"),
        (long.as_str(), 1, "from 1 to 512 bytes"),
        ("ann/-", 0, "at least 1 byte"),
    ] {
        let error = rig.set_quota(entity, Produce, Some(rate)).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
    rig.set_quota("ann/-", Produce, None).unwrap();

    let most = limits::QUOTA_ENTITIES;
    let changes = (0..=most).chain([0]).map(|n| change(&format!("{n}/-"), Fetch, Some(1)));
    let changes = changes.collect();
    let results = rig.access(AccessChange::AlterQuotas { changes, validate_only: true });
    assert_eq!(results[most - 1..], [Ok(()), Err(AccessError::TooManyQuotas), Ok(())]);
    assert_eq!(rig.cluster.version(), Version(1));
}
