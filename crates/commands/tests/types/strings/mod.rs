mod sizes;

crate::golden::scripts!("strings": setting, counting, ranges, costs, events, bitmaps, hyperloglogs);
