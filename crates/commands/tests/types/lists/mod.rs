mod ages;
mod model;
mod sizes;

crate::golden::scripts!("lists": ends, reading, editing, moving, blocking, giving_back, costs);
