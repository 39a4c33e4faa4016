use std::pin::pin;

use futures::FutureExt;
use tokio::time::timeout;

use super::*;

const MIB: usize = 1 << 20;
/// It leaves 48 MiB for large buffers.
const LIMIT: usize = 64 * MIB;

fn holding(account: &Account, bytes: usize) -> Share {
    let share = account.for_reply();
    assert!(share.try_grow_to(bytes));
    share
}

fn is_ready(future: impl Future) -> bool {
    future.now_or_never().is_some()
}

#[test]
fn large_buffers_wait_in_their_order_and_moderate_ones_do_not() {
    let pool = Pool::new(LIMIT);
    let held = holding(&pool.account(), 40 * MIB);
    let [huge, large] = [(); 2].map(|()| pool.account().for_queue());
    let (mut first, mut second) = (pin!(huge.grow_to(100 * MIB)), pin!(large.grow_to(2 * MIB)));
    assert!(!is_ready(&mut first) && !is_ready(&mut second));
    assert!(pool.account().for_reply().try_grow_to(MIB));
    assert!(pool.account().for_request().try_grow_to(MIB));
    assert!(pool.account().for_request().try_grow_to(2 * MIB));

    drop(held);
    assert!(!is_ready(&mut second) && is_ready(&mut first) && !is_ready(&mut second));
    huge.resize(0);
    assert!(is_ready(&mut second));
    assert_eq!((pool.used_bytes(), pool.waiting()), (2 * MIB, 0));
}

#[test]
fn when_all_holders_wait_only_the_oldest_overdraws() {
    let pool = Pool::new(LIMIT);
    let [older, newer] = [(); 2].map(|()| holding(&pool.account(), 24 * MIB));
    let mut waiting = pin!(newer.grow_to(25 * MIB));
    assert!(!is_ready(&mut waiting));
    for mebibytes in 25..100 {
        assert!(is_ready(older.grow_to(mebibytes * MIB)) && !is_ready(&mut waiting));
    }
    drop(older);
    assert!(is_ready(&mut waiting));
}

#[tokio::test(start_paused = true)]
async fn only_the_largest_stalled_client_gives_way_and_only_to_one_that_waits() {
    let pool = Pool::new(LIMIT);
    let [active, large, small, moderate] = [(); 4].map(|()| pool.account());
    let _others = [holding(&active, 25 * MIB), holding(&small, 5 * MIB), holding(&moderate, MIB)];
    let largest_stalled = holding(&large, 15 * MIB);
    let mut evictions = [&large, &small, &moderate].map(|it| Box::pin(it.evicted().fuse()));
    let mut next = async || {
        let any = futures::future::select_all(evictions.iter_mut());
        timeout(10 * STALLED_AFTER, any).await.ok().map(|(_, index, _)| index)
    };
    assert_eq!(next().await, None);

    let share = pool.account().for_reply();
    let mut waiting = pin!(share.grow_to(10 * MIB));
    assert!(!is_ready(&mut waiting));
    assert_eq!([next().await, next().await], [Some(0), None]);
    drop(largest_stalled);
    assert_eq!(next().await, None);
    assert!(is_ready(&mut waiting));
}

#[tokio::test(start_paused = true)]
async fn any_mix_of_clients_finishes_within_the_limit_and_one_overdraft_of_each_class() {
    const MOST: usize = 30 * MIB;
    // Each may hold a moderate amount while it waits for more.
    const CLIENTS: usize = 40;
    let (pool, mut random) = (Pool::new(LIMIT), fastrand::Rng::with_seed(1));
    let client = |_| {
        let (pool, mut random) = (pool.clone(), random.fork());
        async move {
            let account = pool.account();
            for _ in 0..20 {
                let shares = [account.for_request(), account.for_reply(), account.for_queue()];
                let step = random.choice([MIB / 4, MIB, MOST / 5]).unwrap();
                for _ in 0..random.usize(1..=5) {
                    let share = &shares[random.usize(..3)];
                    let growing = share.grow_to(share.bytes() + random.usize(1..=step));
                    match random.u8(..10) {
                        0 => drop(timeout(Duration::from_millis(20), growing).await),
                        _ => growing.await,
                    }
                    assert!(pool.used_bytes() <= LIMIT + MOST + (4 + CLIENTS) * MIB);
                    sleep(Duration::from_millis(random.u64(..5))).await;
                }
            }
        }
    };
    let clients = futures::future::join_all((0..CLIENTS).map(client));
    timeout(Duration::from_hours(1), clients).await.unwrap();
    assert_eq!((pool.used_bytes(), pool.waiting()), (0, 0));
}

#[test]
fn queues_that_wait_to_become_large_keep_no_moderate_request_waiting() {
    let pool = Pool::new(LIMIT);
    let _held = holding(&pool.account(), 48 * MIB);
    let queues = Vec::from_iter((0..20).map(|_| pool.account().for_queue()));
    let mut waiting = Vec::new();
    for queue in &queues {
        assert!(queue.try_grow_to(MIB));
        waiting.push(Box::pin(queue.grow_to(2 * MIB)));
        assert!(!waiting.iter_mut().any(is_ready));
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_only_trickles_is_stalled() {
    for (bytes_per_second, is_evicted) in [(100, true), (100_000, false)] {
        let pool = Pool::new(LIMIT);
        let (slow, share) = (pool.account(), pool.account().for_reply());
        let (_held, mut waiting) = (holding(&slow, 40 * MIB), pin!(share.grow_to(10 * MIB)));
        assert!(!is_ready(&mut waiting));
        let mut seconds = 0;
        while seconds < 60 && timeout(Duration::from_secs(1), slow.evicted()).await.is_err() {
            slow.note_moved(bytes_per_second);
            seconds += 1;
        }
        assert_eq!(seconds < 60, is_evicted);
    }
}
