//! Keeps boxes from covering each other.

use std::collections::HashMap;
use std::f64::consts::TAU;

use super::geometry::Rectangle;

/// Boxes are filed by the squares of a grid that they touch, so that few are compared.
const SQUARE: f64 = 80.0;
/// A search for a free place tries points that are this far apart, or further once it is far out.
const LEAST_STEP: f64 = 9.0;

/// The parts of a picture that are taken.
#[derive(Default)]
pub(super) struct Space {
    by_square: HashMap<(i64, i64), Vec<Rectangle>>,
}

fn squares_of(area: &Rectangle) -> Vec<(i64, i64)> {
    let square = |pixel: f64| (pixel / SQUARE).floor() as i64;
    let mut squares = Vec::new();
    for column in square(area.left())..=square(area.right()) {
        for row in square(area.top())..=square(area.bottom()) {
            squares.push((column, row));
        }
    }
    squares
}

impl Space {
    pub fn is_free(&self, area: &Rectangle) -> bool {
        let squares = squares_of(area);
        let nearby = squares.iter().filter_map(|it| self.by_square.get(it));
        nearby.flatten().all(|taken| !taken.overlaps(area))
    }

    pub fn take(&mut self, area: Rectangle) {
        for square in squares_of(&area) {
            self.by_square.entry(square).or_default().push(area);
        }
    }

    /// `wanted`, or else the same box at a free place on the smallest ring around it that has one.
    pub fn free_place_near(&self, wanted: Rectangle) -> Rectangle {
        if self.is_free(&wanted) {
            return wanted;
        }
        let mut radius = 0.0;
        loop {
            let step = LEAST_STEP.max(radius / 5.0);
            radius += step;
            let count = (TAU * radius / step).ceil();
            for index in 0..count as usize {
                let angle = TAU * index as f64 / count;
                let candidate = wanted.at(wanted.centre.moved(angle, radius));
                if self.is_free(&candidate) {
                    return candidate;
                }
            }
        }
    }
}
