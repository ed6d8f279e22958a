//! Notes how a Mininet script has shaped its links.

use super::editor::Editor;
use super::request::End;
use crate::reader::values::{self, Parsed};
use crate::tc_link::{self, Arguments};
use crate::{Lacking, Link, LinkChange, Shape, Shaper};

impl Editor {
    pub(super) fn note_tc_link(
        &mut self,
        at: &End,
        arguments: &Arguments,
        lacking: Lacking,
    ) -> Parsed<()> {
        let (link, end) = self.link_at(at)?;
        let wanted = shape_of(link, at, arguments)?;
        link.shapes[end] = Shape {
            mtu: link.shapes[end].mtu,
            shaper: Shaper::Script(lacking),
            ..wanted
        };
        Ok(())
    }

    pub(super) fn replace_netem(&mut self, at: &End, arguments: &Arguments) -> Parsed<()> {
        let (link, end) = self.link_at(at)?;
        let wanted = shape_of(link, at, arguments)?;
        let shape = &mut link.shapes[end];
        let mut lacking = match shape.shaper {
            Shaper::Script(lacking) => lacking,
            Shaper::Lab => Lacking::default(),
        };
        lacking.netem = true;
        shape.shaper = Shaper::Script(lacking);
        shape.delay = wanted.delay;
        shape.jitter = wanted.jitter;
        shape.loss = wanted.loss;
        Ok(())
    }
}

fn shape_of(link: &Link, at: &End, arguments: &Arguments) -> Parsed<Shape> {
    let name = &at.node;
    let settings = tc_link::settings(arguments);
    let mut change = LinkChange::default();
    for (key, text) in settings.map_err(|why| format!("a link of {name}: {why}"))? {
        let shape = &mut change.shapes[0];
        // The script's own qdiscs take rates that the lab's would not.
        if key == "rate" {
            shape.rate = text.parse().ok();
            continue;
        }
        values::set_shape(shape, key, &text)
            .map_err(|why| format!("the {key} of a link of {name}: {why}"))?;
    }
    Ok(Link::plain(link.ends).changed(change).shapes[0])
}
