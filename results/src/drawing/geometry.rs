//! Points, curves and boxes, in the pixels of a picture. The y axis points down.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

impl Point {
    pub fn distance_to(self, other: Self) -> f64 {
        (self.x - other.x).hypot(self.y - other.y)
    }

    /// The direction of `other`, in radians.
    pub(super) fn angle_to(self, other: Self) -> f64 {
        (other.y - self.y).atan2(other.x - self.x)
    }

    pub(super) fn moved(self, angle: f64, distance: f64) -> Self {
        Self {
            x: self.x + distance * angle.cos(),
            y: self.y + distance * angle.sin(),
        }
    }

    /// The point that lies this share of the way to `other`.
    pub(super) fn towards(self, other: Self, share: f64) -> Self {
        Self {
            x: self.x + share * (other.x - self.x),
            y: self.y + share * (other.y - self.y),
        }
    }
}

/// A link's line: a quadratic Bézier curve, which bends towards `control`.
#[derive(Clone, Copy, Debug)]
pub struct Curve {
    pub from: Point,
    pub control: Point,
    pub to: Point,
}

impl Curve {
    /// `along` goes from 0 at the first end to 1 at the second.
    pub fn point_at(&self, along: f64) -> Point {
        let first = self.from.towards(self.control, along);
        let second = self.control.towards(self.to, along);
        first.towards(second, along)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Rectangle {
    pub centre: Point,
    pub width: f64,
    pub height: f64,
}

impl Rectangle {
    pub fn left(&self) -> f64 {
        self.centre.x - self.width / 2.0
    }

    pub fn right(&self) -> f64 {
        self.centre.x + self.width / 2.0
    }

    pub fn top(&self) -> f64 {
        self.centre.y - self.height / 2.0
    }

    pub fn bottom(&self) -> f64 {
        self.centre.y + self.height / 2.0
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let across = self.left() < other.right() && other.left() < self.right();
        across && self.top() < other.bottom() && other.top() < self.bottom()
    }

    pub(super) fn at(self, centre: Point) -> Self {
        Self { centre, ..self }
    }

    /// The same with a margin on every side.
    pub(super) fn grown(self, margin: f64) -> Self {
        Self {
            width: self.width + 2.0 * margin,
            height: self.height + 2.0 * margin,
            ..self
        }
    }

    /// The smallest rectangle around both.
    pub(super) fn joined(self, other: Self) -> Self {
        let top_left = Point {
            x: self.left().min(other.left()),
            y: self.top().min(other.top()),
        };
        let bottom_right = Point {
            x: self.right().max(other.right()),
            y: self.bottom().max(other.bottom()),
        };
        Self {
            centre: top_left.towards(bottom_right, 0.5),
            width: bottom_right.x - top_left.x,
            height: bottom_right.y - top_left.y,
        }
    }
}
