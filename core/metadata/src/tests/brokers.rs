use super::*;

#[test]
fn a_cluster_is_founded_once() {
    let mut rig = Rig::with_brokers(&[]);
    assert_eq!(rig.apply(Command::Found(ClusterId([8; 16]))), Outcome::Founded(CLUSTER));
    assert_eq!(rig.cluster.version(), Version(1));
}

#[test]
fn ids_start_at_one_skip_those_given_and_stay_with_their_directory() {
    let mut rig = Rig::with_brokers(&[]);
    let cases = [(1, None, 1), (2, Some(2), 2), (3, None, 3), (1, None, 1), (4, Some(0), 0)];
    for ((directory, given, expected), incarnation) in cases.into_iter().zip(1..) {
        let new =
            Registration { broker_id: given.map(BrokerId), ..registration(directory, incarnation) };
        assert_eq!(rig.register(new).unwrap().broker_id, BrokerId(expected));
    }
}

#[test]
fn a_refusal_changes_nothing() {
    use RegisterError::*;
    let (other, one, two) = (ClusterId([8; 16]), BrokerId(1), BrokerId(2));
    let (restart, stranger) = (|| registration(1, 2), || registration(2, 1));
    let cases = [
        (
            Registration { cluster_id: Some(other), ..restart() },
            WrongCluster { broker: other, observer: CLUSTER },
        ),
        (
            Registration { broker_id: Some(two), ..restart() },
            IdChanged { registered: one, given: two },
        ),
        (Registration { broker_id: Some(one), ..stranger() }, IdTaken(one)),
        (Registration { reconnecting: true, ..restart() }, Superseded),
        (Registration { cores: 0, ..stranger() }, Invalid("it needs at least one core".into())),
        (
            Registration { broker_id: Some(BrokerId(-1)), ..stranger() },
            Invalid("its id must be 0 or more".into()),
        ),
    ];
    let mut rig = Rig::with_brokers(&[2]);
    let before = rig.cluster.clone();
    for (new, expected) in cases {
        assert_eq!(rig.register(new), Err(expected));
        assert_eq!(rig.cluster, before);
    }
    let with_data = Registration { cluster_id: Some(other), ..stranger() };
    assert_eq!(Rig::default().register(with_data), Err(ObserverEmpty(other)));
}

#[test]
fn a_restart_raises_epochs_and_a_reconnection_does_not() {
    let mut rig = Rig::with_brokers(&[2, 2]);
    rig.create(NewTopic::new("t", 2)).unwrap();
    let before = rig.cluster.clone();
    let first = rig.register(Registration { reconnecting: true, ..registration(1, 1) }).unwrap();
    assert_eq!(rig.cluster, before);
    assert_eq!(rig.layout("t"), "1.0+2.0@0 2.1+1.1@0");

    assert!(rig.register(registration(1, 2)).unwrap().epoch > first.epoch);
    assert_eq!(rig.layout("t"), "1.0+2.0@1 2.1+1.1@0");
    let epochs = rig.cluster.topic("t").unwrap().partitions().iter().map(|each| each.epoch.0);
    assert_eq!(epochs.collect::<Vec<_>>(), [1, 1]);
}

#[test]
fn a_new_core_count_spreads_the_same_replicas() {
    let mut rig = Rig::with_brokers(&[1]);
    rig.create_all(vec![NewTopic::new("a", 4), NewTopic::new("b", 2)], false);
    let ids =
        |rig: &Rig| Vec::from_iter(rig.cluster.replicas_on(BrokerId(1)).map(|(.., each)| each.id));
    let before = ids(&rig);
    let cases = [
        (3, "1.0@1 1.1@1 1.2@1 1.0@1", "1.1@1 1.2@1"),
        (2, "1.0@2 1.1@2 1.0@2 1.1@2", "1.0@2 1.1@2"),
    ];
    for ((cores, a, b), incarnation) in cases.into_iter().zip(2..) {
        rig.register(Registration { cores, ..registration(1, incarnation) }).unwrap();
        assert_eq!((rig.layout("a"), rig.layout("b")), (a.into(), b.into()));
        assert_eq!(ids(&rig), before);
    }
}

#[test]
fn producer_id_blocks_do_not_overlap() {
    let mut rig = Rig::with_brokers(&[1]);
    assert_eq!(rig.apply(Command::AllocateProducerIds), Outcome::ProducerIds(0..1000));
    rig.create(NewTopic::new("t", 1)).unwrap();
    assert_eq!(rig.apply(Command::AllocateProducerIds), Outcome::ProducerIds(1000..2000));
}

#[test]
fn listeners_are_checked_and_last_as_long_as_the_incarnation() {
    let listener = |name: &str| Listener { name: name.into(), address: Address::new("far", 1) };
    let with = |incarnation, listeners| Registration { listeners, ..registration(1, incarnation) };
    let mut rig = Rig::with_brokers(&[]);
    for (listeners, words) in [
        (vec![listener("a"), listener("a")], "two of its listeners"),
        (vec![listener(MAIN_LISTENER)], "two of its listeners"),
        (vec![listener("")], "from 1 to 64 bytes"),
        ((0..17).map(|n| listener(&n.to_string())).collect(), "at most 16"),
        (vec![Listener { name: "a".into(), address: Address::new("", 1) }], "host names"),
    ] {
        let error = rig.register(with(1, listeners)).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }

    let id = rig.register(with(1, vec![listener("a")])).unwrap().broker_id;
    let ports = |rig: &Rig| {
        [MAIN_LISTENER, "a", "b"].map(|name| rig.cluster.address_on(id, name).map(|it| it.port))
    };
    assert_eq!(ports(&rig), [Some(9092), Some(1), None]);
    rig.register(with(2, vec![listener("b")])).unwrap();
    rig.apply(Command::Recover);
    assert_eq!(ports(&rig), [Some(9092), None, Some(1)]);
    rig.register(with(3, Vec::new())).unwrap();
    assert_eq!(ports(&rig), [Some(9092), None, None]);
}
