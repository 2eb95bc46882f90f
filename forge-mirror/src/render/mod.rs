//! Writes the Markdown of comments.
//!
//! Invariant: nothing that a caller or an agent wrote can load an image, hide the rest of the comment, or
//! make the comment larger than [`LARGEST_COMMENT`].

mod answer;
mod comments;
mod files;
mod log;
mod overflow;
mod text;

pub use self::{
    answer::tame,
    comments::{LARGEST_COMMENT, Rendered, Reply, Status, ToolUse},
    files::ReplyFile,
    log::log_excerpt,
    text::{code, cut, fenced, title},
};
