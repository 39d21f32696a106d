use super::*;
use crate::ScramMechanism::{Sha256, Sha512};

fn credential(mechanism: ScramMechanism, seed: u8) -> Credential {
    let key = |byte: u8| vec![byte; mechanism.key_bytes()];
    Credential { salt: vec![seed], iterations: 4096, stored_key: key(77), server_key: key(88) }
}

impl Rig {
    pub(super) fn set_credential(
        &mut self,
        user: &str,
        mechanism: ScramMechanism,
        seed: Option<u8>,
    ) -> Result<(), AccessError> {
        let credentials = vec![(mechanism, seed.map(|seed| credential(mechanism, seed)))];
        let change = UserChange { name: user.into(), credentials };
        self.access(AccessChange::AlterUsers(vec![change])).remove(0)
    }

    fn seeds(&self, user: &str) -> Vec<(ScramMechanism, u8)> {
        self.cluster.credentials(user).map(|(mechanism, it)| (mechanism, it.salt[0])).collect()
    }
}

#[test]
fn a_user_lasts_as_long_as_a_credential() {
    let mut rig = Rig::with_brokers(&[]);
    for (mechanism, seed) in [(Sha512, 1), (Sha256, 2), (Sha512, 3)] {
        rig.set_credential("ann", mechanism, Some(seed)).unwrap();
    }
    rig.apply(Command::Recover);
    assert_eq!(rig.seeds("ann"), [(Sha256, 2), (Sha512, 3)]);
    rig.set_credential("ann", Sha256, None).unwrap();
    assert_eq!(rig.set_credential("ann", Sha256, None), Err(AccessError::NoSuchCredential(Sha256)));
    assert_eq!(rig.cluster.users(), ["ann"]);
    rig.set_credential("ann", Sha512, None).unwrap();
    assert!(rig.cluster.users().is_empty());
}

#[test]
fn one_bad_credential_refuses_the_whole_user() {
    let (mut rig, good) = (Rig::with_brokers(&[]), || credential(Sha256, 1));
    for (name, bad, words) in [
        ("", good(), "from 1 to 512 bytes"),
        ("*", good(), "means everybody"),
        ("ann", Credential { iterations: 4095, ..good() }, "4096 to 16384 iterations"),
        ("ann", Credential { iterations: 16_385, ..good() }, "4096 to 16384 iterations"),
        ("ann", Credential { salt: Vec::new(), ..good() }, "a salt"),
        ("ann", Credential { salt: vec![0; 257], ..good() }, "a salt"),
        ("ann", credential(Sha512, 1), "must have 32 bytes"),
    ] {
        let both = [(Sha512, credential(Sha512, 1)), (Sha256, bad)];
        let credentials = both.clone().map(|(mechanism, it)| (mechanism, Some(it))).into();
        for change in [
            AccessChange::AlterUsers(vec![UserChange { name: name.into(), credentials }]),
            AccessChange::Administrator { name: name.into(), credentials: both.into() },
        ] {
            let results = rig.access(change);
            let [Err(AccessError::UnacceptableCredential(message))] = &results[..] else {
                panic!("{results:?}")
            };
            assert!(message.contains(words), "{message}");
        }
    }
    assert_eq!(rig.cluster.version(), Version(1));
}

#[test]
fn the_number_of_users_is_bounded() {
    let mut rig = Rig::with_brokers(&[]);
    let user = |n: usize| UserChange {
        name: n.to_string(),
        credentials: vec![(Sha256, Some(credential(Sha256, 1)))],
    };
    let users = (0..=limits::USERS).chain([0]).map(user).collect();
    let results = rig.access(AccessChange::AlterUsers(users));
    assert_eq!(results[limits::USERS - 1..], [Ok(()), Err(AccessError::TooManyUsers), Ok(())]);
}

#[test]
fn an_administrator_is_made_once_and_keeps_a_changed_password() {
    let mut rig = Rig::with_brokers(&[]);
    let admit = |rig: &mut Rig, seed| {
        let credentials = [Sha256, Sha512].map(|it| (it, credential(it, seed))).into();
        let results = rig.access(AccessChange::Administrator { name: "root".into(), credentials });
        assert_eq!(results, [Ok(())]);
        rig.cluster.version()
    };
    assert_eq!(admit(&mut rig, 1), admit(&mut rig, 2));
    assert_eq!(rig.seeds("root"), [(Sha256, 1), (Sha512, 1)]);

    rig.set_credential("root", Sha256, Some(3)).unwrap();
    rig.set_credential("root", Sha512, None).unwrap();
    rig.apply(Command::DeleteAcls(vec![AclFilter::default()]));
    admit(&mut rig, 4);
    assert_eq!(rig.seeds("root"), [(Sha256, 3)]);
    let root = Caller { principal: "User:root", address: None };
    for (resource, name) in [
        (ResourceType::Cluster, CLUSTER_RESOURCE),
        (ResourceType::Topic, "t"),
        (ResourceType::Group, "g"),
        (ResourceType::TransactionalId, "x"),
    ] {
        assert_eq!(rig.cluster.authorized_operations(root, resource, name), resource.operations());
    }
}

#[test]
fn keys_and_salts_are_not_printed() {
    assert_eq!(format!("{:?}", credential(Sha256, 1)), "Credential { iterations: 4096, .. }");
}
