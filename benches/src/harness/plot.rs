//! Sweeps, as SVG files.

use std::path::Path;

use anyhow::{Context, Result};
use plotters::prelude::*;

use super::sweep::short;
use super::{Row, Sweep};

const FONT: &str = "sans-serif";
const COLOURS: [RGBColor; 3] = [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115)];

/// A name, and points.
type Line = (&'static str, Vec<(f64, f64)>);

/// Writes `NAME.svg` for each sweep among the rows.
pub fn draw(rows: &[Row], folder: &Path) -> Result<()> {
    let sweep_of = |row: &Row| row.point.map(|(sweep, _)| sweep);
    for rows in rows.chunk_by(|a, b| sweep_of(a) == sweep_of(b)) {
        let Some(sweep) = sweep_of(&rows[0]) else { continue };
        let points = |figure: fn(&Row) -> Option<f64>| {
            rows.iter().filter_map(|row| Some((row.point?.1, figure(row)?))).collect()
        };
        let mut lines: Vec<Line> = vec![
            ("median", points(|row| Some(row.value))),
            ("99th percentile", points(|row| row.p99)),
        ];
        lines.retain(|(_, points)| !points.is_empty());
        let mut unit =
            if rows[0].unit == "us" { "microseconds" } else { "million messages a second" };
        if rows[0].line.is_some() {
            let ratios = |rows: &[Row]| {
                rows.iter()
                    .filter_map(|row| Some((row.point?.1, row.value / row.baseline)))
                    .collect()
            };
            lines = rows
                .chunk_by(|a, b| a.line == b.line)
                .filter_map(|rows| Some((rows[0].line?, ratios(rows))))
                .collect();
            unit = "times the baseline's rate";
        }
        let file = folder.join(format!("{}.svg", sweep.name));
        plot(sweep, unit, &lines, &file).with_context(|| format!("cannot draw {file:?}"))?;
    }
    Ok(())
}

/// Both axes are logarithmic, so a cliff is a steep line wherever it lies.
fn plot(sweep: Sweep, unit: &str, lines: &[Line], file: &Path) -> Result<()> {
    let along: Vec<f64> = lines[0].1.iter().map(|point| point.0).collect();
    let figures = || lines.iter().flat_map(|(_, points)| points).map(|point| point.1.max(1e-6));
    let (low, high) =
        (figures().fold(f64::MAX, f64::min) / 2.5, figures().fold(0.0, f64::max) * 2.5);
    let steps: &[f64] = if high / low > 2000.0 { &[1.0] } else { &[1.0, 2.0, 5.0] };
    let marks = (-6..9).flat_map(|power| steps.iter().map(move |step| step * 10_f64.powi(power)));
    let marks = marks.filter(|mark| (low..high).contains(mark)).collect();
    let across = (along[0] / 1.2..along[along.len() - 1] * 1.2).log_scale().with_key_points(along);

    let page = SVGBackend::new(file, (560, 340)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .caption(sweep.title, (FONT, 22))
        .margin(12)
        .x_label_area_size(44)
        .y_label_area_size(64)
        .build_cartesian_2d(across, (low..high).log_scale().with_key_points(marks))?;
    chart
        .configure_mesh()
        .bold_line_style(BLACK.mix(0.12))
        .label_style((FONT, 16))
        .x_desc(sweep.varied)
        .y_desc(unit)
        .x_label_formatter(&|at| short(*at))
        .y_label_formatter(&|at| short(*at))
        .draw()?;
    for ((name, points), colour) in lines.iter().zip(COLOURS) {
        let style = colour.filled().stroke_width(2);
        let line = chart.draw_series(LineSeries::new(points.clone(), style).point_size(3))?;
        line.label(*name).legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], style));
    }
    if lines.len() > 1 {
        let mut legend = chart.configure_series_labels();
        legend.position(SeriesLabelPosition::UpperLeft).background_style(WHITE);
        legend.label_font((FONT, 16)).draw()?;
    }
    Ok(page.present()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sweep_is_drawn_with_its_points() {
        let sweep = |name| Sweep { name, title: "A < B", varied: "grains" };
        let rows = [
            vec![Row::rate("bulk", 2e8, 1e9, "copy")],
            sweep("first").rates(&[(1e3, 5e7), (4096.0, 4e8), (1e8, 3e8)]),
            sweep("second").rates(&[(1.0, 1e3)]),
        ];
        let folder = tempfile::tempdir().unwrap();
        draw(&rows.concat(), folder.path()).unwrap();
        assert_eq!(folder.path().read_dir().unwrap().count(), 2);
        let svg = std::fs::read_to_string(folder.path().join("first.svg")).unwrap();
        assert_eq!(svg.matches("<circle").count(), 3);
        for label in ["A &lt; B", "1k", "4096", "100M"] {
            assert!(svg.lines().any(|line| line == label), "{label} is not in {svg}");
        }
    }
}
