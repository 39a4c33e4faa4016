mod model;

crate::golden::scripts!("hashes": fields, deadlines, expiring, costs, events);
