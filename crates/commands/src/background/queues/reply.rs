//! The reply to `MQ.QUEUES`, which is also what `raftmq queues` prints from.

use resp::Reply;

use crate::types::figures::{GroupFigures, Queue, Queues};

impl Queues {
    pub fn write(&self, reply: &mut Reply) {
        reply.map(3);
        reply.bulk("queues");
        reply.array(self.queues.len());
        self.queues.iter().for_each(|queue| write_queue(queue, reply));
        let omitted =
            [("omitted_queues", self.omitted_queues), ("omitted_groups", self.omitted_groups)];
        write_numbers(&omitted.map(|(name, count)| (name, Some(count))), reply);
    }
}

fn write_queue(queue: &Queue, reply: &mut Reply) {
    let numbers = [
        ("db", Some(queue.db.into())),
        ("length", Some(queue.length)),
        ("backlog", Some(queue.backlog())),
        ("oldest_ms", queue.oldest_ms()),
        ("scheduled", queue.is_stream().then_some(queue.scheduled)),
    ];
    reply.map(numbers.len() + 3);
    [&b"name"[..], &queue.key, b"type", queue.kind.as_bytes()]
        .iter()
        .for_each(|word| reply.bulk(word));
    write_numbers(&numbers, reply);
    reply.bulk("groups");
    reply.array(queue.groups.len());
    queue.groups.iter().for_each(|group| write_group(group, reply));
}

fn write_group(group: &GroupFigures, reply: &mut Reply) {
    let numbers = [
        ("consumers", Some(group.consumers)),
        ("live_consumers", Some(group.live_consumers)),
        ("lag", Some(group.lag)),
        ("pending", Some(group.pending)),
        ("released", Some(group.released)),
        ("delayed", Some(group.delayed)),
        ("held", Some(group.held)),
        ("oldest_ms", group.oldest_ms()),
        ("oldest_waiting_ms", group.oldest_waiting_ms),
        ("oldest_pending_ms", Some(group.oldest_pending_ms)),
        ("first_pending_deliveries", Some(group.first_pending_deliveries)),
        ("dead", group.dead_now),
        ("stuck", Some(group.stuck)),
        ("paused", Some(group.is_paused.into())),
    ];
    reply.map(numbers.len() + 1);
    reply.bulk("name");
    reply.bulk(&group.raw_name);
    write_numbers(&numbers, reply);
}

fn write_numbers(numbers: &[(&str, Option<u64>)], reply: &mut Reply) {
    for (name, number) in numbers {
        reply.bulk(name);
        match number {
            Some(number) => reply.integer(*number),
            None => reply.null(),
        }
    }
}
