use std::future::pending;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::controller::Task;

const HOUR: Duration = Duration::from_secs(3_600);

fn task(deadline: Instant) -> (watch::Sender<Instant>, Task) {
    let (limit, deadline) = watch::channel(deadline);
    (limit, Task::new("a", deadline, HOUR))
}

#[tokio::test]
async fn a_task_that_ends_or_panics_is_run_again_until_it_is_stopped() {
    let ((limit, task), runs) = (task(Instant::now() + 2 * HOUR), AtomicU32::new(0));
    let run = async |task: Task| match runs.fetch_add(1, Ordering::Relaxed) {
        0 => {}
        1 => panic!("on purpose"),
        _ => {
            limit.send_replace(Instant::now() + HOUR);
            task.stopping().await;
        }
    };
    task.supervise(&|task| run(task)).await;
    assert_eq!(runs.into_inner(), 3);
}

#[tokio::test]
async fn a_task_that_will_not_stop_is_dropped_and_none_starts_too_late() {
    let ((limit, task), runs) = (task(Instant::now() + 2 * HOUR), AtomicU32::new(0));
    let run = |_| {
        runs.fetch_add(1, Ordering::Relaxed);
        limit.send_replace(Instant::now() + Duration::from_millis(10));
        pending()
    };
    task.clone().supervise(&run).await;
    task.supervise(&run).await;
    assert_eq!(runs.into_inner(), 1);
}
