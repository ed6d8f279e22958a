//! What a request is carried out with: the switch, and the settings of its session.

use crate::codec::Parsed;
use crate::{Message, MultipartReply, MultipartRequest};

/// Has the switch carry out a message of 1.3, and returns its replies.
pub(super) type Switch<'a> = &'a mut dyn FnMut(Message) -> Parsed<Vec<Message>>;

/// What a peer has turned on for its session.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extensions {
    /// Whether a change of rules has its table in the upper byte of its command.
    pub(super) names_tables: bool,
}

pub(super) fn ask(request: MultipartRequest, switch: Switch) -> Parsed<Vec<MultipartReply>> {
    let mut pages = Vec::new();
    for reply in switch(Message::MultipartRequest(request))? {
        if let Message::MultipartReply(page) = reply {
            pages.push(page.reply);
        }
    }
    Ok(pages)
}
