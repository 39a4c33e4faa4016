//! Progress bars. They are drawn on the standard error, and only if that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const TICK: Duration = Duration::from_millis(200);

/// `total` is `None` while it is not known.
pub fn bytes(doing: &'static str, total: Option<u64>) -> ProgressBar {
    bar(doing, total, "{prefix} [{elapsed}] {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}")
}

/// For a pipe, whose total size is unknown.
pub fn piped_bytes(doing: &'static str) -> ProgressBar {
    bar(doing, None, "{prefix} [{elapsed}] {spinner} {bytes} {bytes_per_sec}")
}

/// Its total is set later.
pub fn count(doing: &'static str) -> ProgressBar {
    bar(doing, None, "{prefix} [{elapsed}] {wide_bar} {pos}/{len}")
}

fn bar(doing: &'static str, total: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are well formed");
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_prefix(doing).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(TICK);
    bar
}
