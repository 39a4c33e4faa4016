//! Draws the comparison: a group of bars for each workload, each group on its own scale.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use crate::report::{Samples, rate};
use crate::systems::System;
use crate::workloads::Workload;

const WIDTH: i32 = 760;
const LABEL_WIDTH: i32 = 200;
const BAR_WIDTH: f64 = 490.0;
const LINE: i32 = 20;

pub fn draw(path: &Path, results: &[(Workload, BTreeMap<System, Samples>)]) -> Result<()> {
    let lines: usize = results.iter().map(|(_, samples)| samples.len() + 2).sum();
    let page =
        SVGBackend::new(path, (WIDTH as u32, lines as u32 * LINE as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    let font = ("sans-serif", 16).into_font();
    let mut top = LINE / 2;
    for (workload, samples) in results {
        page.draw(&Text::new(workload.title(), (10, top), font.style(FontStyle::Bold)))?;
        let most = samples.values().map(|it| it.summary()[2]).fold(0.0, f64::max);
        for (system, samples) in samples {
            top += LINE;
            let [lowest, median, highest] =
                samples.summary().map(|rate| LABEL_WIDTH + (rate / most * BAR_WIDTH) as i32);
            let colour = match system {
                System::Raftmq | System::Follower | System::AllNodes => RGBColor(42, 120, 214),
                _ => RGBColor(170, 170, 170),
            };
            page.draw(&Text::new(system.title(), (20, top), font.clone()))?;
            page.draw(&Rectangle::new(
                [(LABEL_WIDTH, top - 2), (median, top + 13)],
                colour.filled(),
            ))?;
            page.draw(&PathElement::new([(lowest, top + 5), (highest, top + 5)], BLACK))?;
            page.draw(&Text::new(
                format!("{}/s", rate(samples.median())),
                (highest + 6, top),
                font.clone(),
            ))?;
        }
        top += 2 * LINE;
    }
    Ok(page.present()?)
}
