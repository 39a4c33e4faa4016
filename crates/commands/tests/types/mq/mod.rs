mod costs;
mod model;

crate::golden::scripts!(
    "mq": settings, redelivery, dead_letters, replay, consumers, schedule, retention, keys, rewind
);
