mod model;
mod reads;
mod sizes;

crate::golden::scripts!(
    "streams": append, idempotence, ranges, trim, delete, groups, pending, claim, lag, blocking,
    info, costs
);
