mod costs;
mod model;
mod ordered_model;
mod replies;

crate::golden::scripts!(
    "mq": settings, redelivery, dead_letters, replay, consumers, schedule, retention, keys, rewind,
    ordering, retries, poison, operating, expiry, rules, quotas, format_2, held
);
