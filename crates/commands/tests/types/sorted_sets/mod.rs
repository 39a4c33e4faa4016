mod model;
mod sizes;

crate::golden::scripts!("sorted_sets": adding, scores, ranges, popping, combining, sampling, costs);
