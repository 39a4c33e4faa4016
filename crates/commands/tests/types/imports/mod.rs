crate::golden::scripts!("imports": fencing, hold, idempotence, lapse);
