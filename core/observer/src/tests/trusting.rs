//! Who gives up after a refusal, and who goes on.

use millrace_security::Secret;

use super::quorum::settled;
use super::*;

fn secret(text: &str) -> Trust {
    let text = Secret::new(format!("{text}-secret-of-this-cluster"));
    Trust::load(Some(SecretSource::Variable("SECRET", text)), None).unwrap()
}

fn site() -> Site {
    Site { trust: secret("right"), ..Site::new() }
}

/// Refuses everyone at the site's port, and counts them.
fn squat(site: &Site) -> (tokio::task::JoinSet<()>, tokio::sync::watch::Receiver<usize>) {
    let listener = listener::adopt(site.listener.try_clone().unwrap()).unwrap();
    let (count, counted) = tokio::sync::watch::channel(0);
    let mut task = tokio::task::JoinSet::new();
    task.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            if let Err(WireError::Refused(_)) =
                secret("wrong").admit(stream, &Pass::default()).await
            {
                count.send_modify(|count| *count += 1);
            }
        }
    });
    (task, counted)
}

#[tokio::test]
async fn a_starting_broker_gives_up_unless_another_observer_trusts_it() {
    let (site, squatted) = (site(), Site::new());
    let (observer, _squatter) = (site.start().await, squat(&squatted));
    let wrong = LinkConfig { trust: secret("wrong"), ..site.broker(1) };
    let remembering =
        LinkConfig { observers: Vec::new(), remembered: vec![site.address()], ..wrong.clone() };
    for config in [wrong, remembering] {
        let untrusted =
            LinkError::Untrusted { address: site.address(), refusal: Refusal::WrongSecret };
        assert_eq!(Link::connect(config).await.unwrap_err(), untrusted);
    }
    assert_eq!(*observer.cluster(), Cluster::default());

    let observers = vec![squatted.address(), site.address()];
    Link::connect(LinkConfig { observers, ..site.broker(1) }).await.unwrap();
}

#[tokio::test]
async fn a_starting_observer_gives_up_whether_it_is_new_or_a_member() {
    let (first, mut second) = (site(), site());
    let observers = [first.start().await, second.follow(&first).await];
    settled(&observers).await;
    let [_leader, member] = observers;
    member.shutdown().await;

    second.trust = secret("wrong");
    let new = Site { trust: Trust::default(), ..Site::new() };
    for observer in [second.start_as(Start::FoundUnlessCalled).await, new.follow(&first).await] {
        assert!(matches!(observer.failure().await, ObserverError::Untrusted { .. }));
    }
}

#[tokio::test]
async fn running_members_outlast_a_stranger_on_the_leaders_port() {
    let (first, second) = (site(), site());
    let observers = [first.start().await, second.follow(&first).await];
    settled(&observers).await;
    let link = first.link(1).await;
    let [leader, follower] = observers;
    leader.shutdown().await;

    let (mut squatter, mut refused) = squat(&first);
    tokio::select! {
        error = link.failure() => panic!("{error}"),
        error = follower.failure() => panic!("{error}"),
        _ = refused.wait_for(|count| *count >= 40) => {}
    }
    squatter.shutdown().await;
    let _leader = first.start().await;
    super::quorum::insist(&link, "t").await;
}
