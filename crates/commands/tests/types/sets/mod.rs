mod model;
mod sizes;

crate::golden::scripts!("sets": members, sampling, combining, costs);
