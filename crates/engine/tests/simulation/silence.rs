//! A node that falls silent while its workers wait takes none of the later jobs with it.

use engine::Event;
use store::Store;

use crate::clients::Call;
use crate::world::World;

const SILENT: usize = 1;

/// Freezes a follower with three waiting workers, and pushes five jobs. After `meanwhile` and a
/// few seconds, all must be in the list, in their order. The node then goes on as `returns` says.
fn freeze_and_push(meanwhile: fn(&mut World), returns: fn(&mut World)) {
    let directories = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let stores = directories.each_ref().map(|it| Store::open(it.path(), 16 << 20).unwrap());
    let mut world = World::new(0, &stores);
    (0..3).for_each(|_| world.submit(SILENT, Call::Pop { blocking: true }));
    exchange(&mut world);
    world.frozen = Some(SILENT);
    (1..=5).for_each(|token| world.submit(2, Call::Push { token }));
    exchange(&mut world);
    assert_eq!(world.read(0, "LRANGE jobs 0 -1").to_string(), r#"["5", "4"]"#);

    meanwhile(&mut world);
    exchange(&mut world);
    world.pass_time(3000);
    exchange(&mut world);
    assert_eq!(world.read(0, "LRANGE jobs 0 -1").to_string(), r#"["5", "4", "3", "2", "1"]"#);

    returns(&mut world);
    world.frozen = None;
    world.settle();
    world.check();
}

fn exchange(world: &mut World) {
    (0..6).for_each(|_| world.exchange());
}

fn hand_over(world: &mut World) {
    world.tell(0, Event::Leading(false));
    world.tell(2, Event::Leading(true));
}

#[test]
fn its_jobs_go_back_and_it_delivers_none_of_them_when_it_wakes() {
    freeze_and_push(|_| {}, |_| {});
}

#[test]
fn its_jobs_go_back_once_if_it_restarts() {
    freeze_and_push(|_| {}, |world| world.crash(SILENT));
}

#[test]
fn its_jobs_go_back_although_the_leader_crashes_a_moment_later() {
    let crash = |world: &mut World| {
        world.pass_time(200);
        exchange(world);
        world.crash(0);
        world.tell(2, Event::Leading(true));
    };
    freeze_and_push(crash, |_| {});
}

#[test]
fn its_jobs_go_back_although_the_leader_changes() {
    freeze_and_push(hand_over, |_| {});
}
