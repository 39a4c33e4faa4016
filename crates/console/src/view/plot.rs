//! Plots of throughput and backlog, as SVG. Their text is HTML, so that it keeps its size on a phone.

use std::time::Duration;

use maud::{Markup, html};

use super::format::{age, count, rounded};

pub const SAMPLE_INTERVAL: Duration = Duration::from_secs(5);
/// A plot spans the shortest of these that holds its samples.
const SPANS_IN_MINUTES: [usize; 4] = [5, 10, 30, 60];
const POINTS: usize = 60;

/// Messages a second, and how many were left.
#[derive(Clone, Copy, prost::Message)]
pub struct Sample {
    #[prost(float, tag = "1")]
    pub added: f32,
    #[prost(float, tag = "2")]
    pub removed: f32,
    #[prost(float, tag = "3")]
    pub backlog: f32,
}

struct Line {
    name: &'static str,
    read: fn(&Sample) -> f32,
}

/// `samples` end with the latest.
pub fn plots(samples: &[Sample]) -> Markup {
    let rates =
        [Line { name: "in", read: |it| it.added }, Line { name: "out", read: |it| it.removed }];
    let backlog = [Line { name: "backlog", read: |it| it.backlog }];
    html! {
        .plots {
            (plot("Throughput", samples, &rates, |rate| format!("{}/s", rounded(rate))))
            (plot("Backlog", samples, &backlog, |length| count(length as u64)))
        }
    }
}

fn plot(title: &str, samples: &[Sample], lines: &[Line], show: fn(f32) -> String) -> Markup {
    let per_minute = 60 / SAMPLE_INTERVAL.as_secs() as usize;
    let minutes =
        SPANS_IN_MINUTES.into_iter().find(|it| it * per_minute >= samples.len()).unwrap_or(60);
    // From the latest back.
    let buckets = Vec::from_iter(samples.rchunks(minutes * per_minute / POINTS));
    let mean = |line: &Line, bucket: &[Sample]| {
        bucket.iter().map(line.read).sum::<f32>() / bucket.len() as f32
    };
    let all = lines.iter().flat_map(|line| buckets.iter().map(move |bucket| mean(line, bucket)));
    let (top, right) = (axis_top(all.fold(0.0, f32::max)), POINTS - 1);
    let points = |line| {
        let point = |(back, bucket): (usize, &&[Sample])| {
            format!(
                "{},{:.1} ",
                right.saturating_sub(back),
                100.0 - mean(line, bucket) / top * 100.0
            )
        };
        buckets.iter().enumerate().map(point).collect::<String>()
    };
    let span_ms = minutes * 60_000;
    html! {
        figure.card.plot {
            figcaption {
                h2 { (title) }
                @for line in lines {
                    span.legend.(line.name) {
                        @if lines.len() > 1 { (line.name) " " }
                        b { (samples.last().map_or("–".into(), |it| show((line.read)(it)))) }
                    }
                }
            }
            @if samples.len() < 2 {
                p.waiting { "Taking the first samples. The plot begins in a few seconds." }
            } @else {
                .y aria-hidden="true" { span { (rounded(top)) } span { (rounded(top / 2.0)) } span { "0" } }
                svg viewBox={ "0 0 " (right) " 100" } preserveAspectRatio="none" role="img"
                    aria-label={ (title) " over the last " (minutes) " minutes" } {
                    path.grid d={ "M0 0H" (right) "M0 50H" (right) "M0 100H" (right) } {}
                    @for line in lines {
                        polygon.(line.name) points={ (points(line)) (POINTS.saturating_sub(buckets.len())) ",100 " (right) ",100" } {}
                        polyline.(line.name) points=(points(line)) {}
                    }
                    @for (back, bucket) in buckets.iter().enumerate() {
                        rect x=(right as f32 - back as f32 - 0.5) width="1" height="100" {
                            title {
                                (age((back * span_ms / POINTS) as u64)) " ago:"
                                @for line in lines { " " (line.name) " " (show(mean(line, bucket))) }
                            }
                        }
                    }
                }
                .x aria-hidden="true" { span { (minutes) " min ago" } span { "now" } }
            }
        }
    }
}

/// A round number that is at least `most`, and whose half is round too.
fn axis_top(most: f32) -> f32 {
    let power = 10_f32.powf(most.max(1.0).log10().floor());
    [1.0, 2.0, 3.0, 4.0, 6.0, 8.0]
        .into_iter()
        .map(|it| it * power)
        .find(|top| *top >= most)
        .unwrap_or(10.0 * power)
}
