mod model;
mod sizes;

crate::golden::scripts!(
    "streams": append, idempotence, ranges, trim, delete, groups, pending, claim, lag, blocking,
    info, costs
);
