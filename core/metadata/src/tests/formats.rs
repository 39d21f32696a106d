use expect_test::expect;

use super::alter::group;
use super::*;
use crate::message::*;

fn hex(bytes: &[u8]) -> String {
    let line =
        |line: &[u8]| line.iter().map(|byte| format!("{byte:02x}")).collect::<String>() + "\n";
    bytes.chunks(40).map(line).collect()
}

#[test]
fn cluster_ids_are_written_as_kafka_writes_them() {
    let counting = std::array::from_fn(|at| at as u8);
    for (bytes, text) in
        [(counting, "AAECAwQFBgcICQoLDA0ODw"), ([255; 16], "_____________________w")]
    {
        assert_eq!(ClusterId(bytes).to_string(), text);
        assert_eq!(text.parse(), Ok(ClusterId(bytes)));
    }
    for text in ["", "AAECAwQFBgcICQoLDA0ODw==", "AAECAwQFBgcICQoLDA0ODx", "+AECAwQFBgcICQoLDA0ODw"]
    {
        assert_eq!(text.parse::<ClusterId>(), Err(ParseIdError));
    }
}

/// Every kind of fact. Released bytes must load for ever: add cases, and never update these.
#[test]
fn stored_bytes_do_not_change() {
    let mut rig = Rig::with_brokers(&[]);
    rig.register(Registration { rack: Some("r".into()), ..registration(1, 2) }).unwrap();
    let layout = Layout::Counts { partitions: 2, replication_factor: Some(1) };
    rig.create(NewTopic { name: "t".into(), layout, settings: vec![setting("flush.ms", "5")] })
        .unwrap();
    rig.register(registration(1, 3)).unwrap();
    rig.apply(Command::AllocateProducerIds);
    rig.apply(Command::DeletePartition { topic: "t".into(), index: 1 });
    rig.apply(Command::Recover);
    rig.register(Registration { was_cut: true, ..registration(2, 1) }).unwrap();
    rig.run("disconnect 1, fence 1");
    rig.alter(Resource::Topic("t".into()), "flush.ms=6").unwrap();
    rig.alter(Resource::Cluster, "log.roll.ms=7").unwrap();
    rig.alter(group("g"), "consumer.session.timeout.ms=8000").unwrap();
    rig.alter(Resource::Broker(BrokerId(1)), "leader.replication.throttled.rate=9").unwrap();
    rig.apply(Command::SetBalancing(Balancing { policy: "count".into(), is_paused: true }));
    rig.apply(Command::SetNearlyFull(BrokerId(1), true));
    rig.run("mark 1");
    let snapshot = rig.cluster.snapshot();
    rig.apply(Command::DeleteTopics(vec![TopicRef::Name("t".into())]));

    let (stored, config) = ((rig.changes, snapshot), bincode::config::standard());
    let bytes = bincode::serde::encode_to_vec(&stored, config).unwrap();
    expect![[r#"
        12000101000707070707070707070707070707070701020201040100020204010101010101010101
        0101010101010102020202020202020202020202020202096c6f63616c686f7374fb8423033a3a31
        fb85230101720200000000000203030301000000000000000000000000000000017401010108666c
        7573682e6d7301350401000000000000000000000000000000020001020000000101020001020000
        00000002010200000001020201010200000000000104030003040202020801010101010101010101
        01010101010103030303030303030303030303030303096c6f63616c686f7374fb8423033a3a31fb
        85230002000000000004010000000000000000000000000000000200010202000201010200010200
        000000000201020200020102020101020000000000040501010403fbd00705060206010000000000
        000000000000000000000207010000000000000000000000000000000406fc07ca9a3b0401fbd407
        fc03ca9a3bfdd0274aa9d10100000803fc03ca9a3b04010000000000000000000000000000000100
        0102fc82841e0000fc82841e00010102000102000000000007010000000000000000000000000000
        00fc84841e00fc07ca9a3bfc08ca9a3b0201fbd607fc03ca9a3bfdd0274aa9d101000002fbd407fc
        109435770202020202020202020202020202020201010101010101010101010101010101096c6f63
        616c686f7374fb8423033a3a31fb852300020100000000fc08ca9a3bfc09ca9a3b03020208010101
        0101010101010101010101010103030303030303030303030303030303096c6f63616c686f7374fb
        8423033a3a31fb85230002000000010001fbd607fc04ca9a3bfdd0274aa9d1010000040100000000
        000000000000000000000001000102fc82841e0000fc84841e0002010200fc03ca9a3bfbd4070001
        02000101fbd40701fbd40700000000fc09ca9a3bfc0aca9a3b020202080101010101010101010101
        010101010103030303030303030303030303030303096c6f63616c686f7374fb8423033a3a31fb85
        23000200010001000401000000000000000000000000000000010000fc84841e0000fc86841e0002
        010200fc03ca9a3bfbd407000001020101fbd40701fbd40700000000fc0aca9a3bfc0bca9a3b0109
        010000000000000000000000000000000108666c7573682e6d730136fc0bca9a3bfc0cca9a3b010a
        010b6c6f672e726f6c6c2e6d730137fc0cca9a3bfc0dca9a3b010b0167011b636f6e73756d65722e
        73657373696f6e2e74696d656f75742e6d730438303030fc0dca9a3bfc0eca9a3b010d0201216c65
        616465722e7265706c69636174696f6e2e7468726f74746c65642e726174650139fc0eca9a3bfc0f
        ca9a3b010c05636f756e7401fc0fca9a3bfc10ca9a3b010202080101010101010101010101010101
        010103030303030303030303030303030303096c6f63616c686f7374fb8423033a3a31fb85230002
        0001000101fc10ca9a3bfc11ca9a3b010401000000000000000000000000000000010000fc84841e
        0000fc88841e0002010200fc03ca9a3bfbd407000001020101fbd40701fbd4070000010200fc11ca
        9a3bfc12ca9a3b020501000000000000000000000000000000020208010101010101010101010101
        0101010103030303030303030303030303030303096c6f63616c686f7374fb8423033a3a31fb8523
        00020001000201fc11ca9a3b0c000707070707070707070707070707070701fbd607fc04ca9a3bfd
        d0274aa9d10100000803fc03ca9a3b02020801010101010101010101010101010101030303030303
        03030303030303030303096c6f63616c686f7374fb8423033a3a31fb85230002000100010102fbd4
        07fc109435770202020202020202020202020202020201010101010101010101010101010101096c
        6f63616c686f7374fb8423033a3a31fb8523000201000000000a010b6c6f672e726f6c6c2e6d7301
        370b0167011b636f6e73756d65722e73657373696f6e2e74696d656f75742e6d7304383030300c05
        636f756e74010d0201216c65616465722e7265706c69636174696f6e2e7468726f74746c65642e72
        61746501390301000000000000000000000000000000017401010108666c7573682e6d7301360401
        000000000000000000000000000000010000fc84841e0000fc88841e0002010200fc03ca9a3bfbd4
        07000001020101fbd40701fbd40700000102000701000000000000000000000000000000fc84841e
        00
    "#]]
    .assert_eq(&hex(&bytes));
    assert_eq!(bincode::serde::decode_from_slice(&bytes, config).unwrap(), (stored, bytes.len()));
}

/// The facts that the observer's format 2 added. Never update these either.
#[test]
fn stored_bytes_of_access_do_not_change() {
    let mut rig = Rig::with_brokers(&[]);
    let listeners = vec![Listener { name: "l".into(), address: Address::new("h", 1) }];
    rig.register(Registration { listeners, ..registration(1, 2) }).unwrap();
    let acls = ["allow a Read Topic t *", "deny b All Group g* ::1"].map(super::acls::acl);
    rig.access(AccessChange::CreateAcls(acls.into()));
    rig.set_credential("a", ScramMechanism::Sha256, Some(1)).unwrap();
    rig.set_quota("a/?", QuotaKind::Fetch, Some(9)).unwrap();
    rig.set_quota("-/c", QuotaKind::Produce, Some(8)).unwrap();
    let snapshot = rig.cluster.snapshot();
    rig.apply(Command::DeleteAcls(vec![AclFilter::default()]));
    rig.set_credential("a", ScramMechanism::Sha256, None).unwrap();

    let (stored, config) = ((rig.changes, snapshot), bincode::config::standard());
    let bytes = bincode::serde::encode_to_vec(&stored, config).unwrap();
    expect![[r#"
        08000101000707070707070707070707070707070701020301040100020204010101010101010101
        0101010101010102020202020202020202020202020202096c6f63616c686f7374fb8423033a3a31
        fb8523000200000000000e0201016c0168010203020f0000017406557365723a61012a01010f0101
        016706557365723a62033a3a31000003040111016100010101fb0010204d4d4d4d4d4d4d4d4d4d4d
        4d4d4d4d4d4d4d4d4d4d4d4d4d4d4d4d4d4d4d4d4d20585858585858585858585858585858585858
        58585858585858585858585858580405011201010161010000010905060112000101016301080006
        0702100000017406557365723a61012a0101100101016706557365723a62033a3a31000007080111
        01610000060900070707070707070707070707070707070104010002020401010101010101010101
        01010101010102020202020202020202020202020202096c6f63616c686f7374fb8423033a3a31fb
        8523000200000000000e0201016c0168010f0000017406557365723a61012a01010f010101670655
        7365723a62033a3a31000011016100010101fb0010204d4d4d4d4d4d4d4d4d4d4d4d4d4d4d4d4d4d
        4d4d4d4d4d4d4d4d4d4d4d4d4d4d2058585858585858585858585858585858585858585858585858
        5858585858585812010101610100000109120001010163010800
    "#]]
    .assert_eq(&hex(&bytes));
    assert_eq!(bincode::serde::decode_from_slice(&bytes, config).unwrap(), (stored, bytes.len()));
}

/// A variant is stored as its position, so these orders are as fixed as the bytes.
#[test]
fn variants_with_kafkas_numbers_keep_their_places() {
    assert!(Operation::ALL.iter().map(|it| it.code()).eq(2..=15));
    assert!(ResourceType::ALL.iter().map(|it| it.code()).eq(2..=7));
    assert!(PatternType::ALL.iter().map(|it| it.code()).eq(3..=4));
    assert!(Permission::ALL.iter().map(|it| it.code()).eq(2..=3));
    assert!(ScramMechanism::ALL.iter().map(|it| it.code()).eq(1..=2));
}

#[test]
fn bytes_on_the_network_do_not_change() {
    let create = Request::CreateTopics { topics: vec![NewTopic::new("t", 3)], validate_only: true };
    let reply = FromObserver::Reply { version: Version(9), outcome: Outcome::ProducerIds(0..1000) };
    let client_address = Address::new("h", 1);
    let identity = Identity {
        broker_id: Some(BrokerId(1)),
        cluster_id: Some(CLUSTER),
        client_address,
        holds_data: true,
    };
    let frames = [
        Hello::new(Service::Observer).encode(),
        ToObserver::Register(registration(1, 2)).encode().unwrap(),
        ToObserver::Request(create).encode().unwrap(),
        reply.encode().unwrap(),
        FromBroker::Identity(identity).encode().unwrap(),
    ];
    expect![[r#"
        4d494c4c524143450100010002
        0000003b000000010101010101010101010101010101010202020202020202020202020202020200
        096c6f63616c686f7374fb8423033a3a31fb8523000200
        0000000a01000101740006000001
        0000000703090400fbd007
        00000018000102010707070707070707070707070707070701680101
    "#]]
    .assert_eq(&frames.map(|frame| hex(&frame)).concat());
}

#[test]
fn hellos() {
    let check = |bytes: &[u8]| {
        Hello::decode(bytes)?.map(|hello| hello.check(Service::Observer)).transpose()
    };
    let cases: [(&[u8], _); 6] = [
        (b"\0", Err(MessageError::NotMillrace)),
        (b"MILLRACE\x01\0\x01\0", Ok(None)),
        (b"MILLRACE\x01\0\x01\0\x01", Ok(Some(()))),
        (b"MILLRACE\x01\0\x01\0\x09", Ok(Some(()))),
        (b"MILLRACE\x01\0\x08\0\x09", Err(MessageError::NoCommonVersion { oldest: 8, newest: 9 })),
        (b"MILLRACE\x02\0\x01\0\x01", Err(MessageError::WrongService(Service::Observer))),
    ];
    for (bytes, expected) in cases {
        assert_eq!(check(bytes), expected);
    }
}

#[test]
fn false_lengths_and_leftovers_are_errors() {
    let huge = [253, 0, 0, 0, 0, 0, 0, 0, 1];
    let (list, name) = ([&[1, 1][..], &huge].concat(), [&[1, 1, 1, 0][..], &huge].concat());
    for body in [&[][..], &[9], &[1, 2, 0], &list, &name] {
        assert!(matches!(ToObserver::decode(body), Err(MessageError::Malformed(_))), "{body:?}");
    }
}
