mod model;
mod sizes;

crate::golden::scripts!("sorted_sets": adding, scores, ranges, popping, giving_back, combining, sampling, costs);
