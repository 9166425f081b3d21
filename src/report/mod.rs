//! What people and programs read. Every format is made from one [`View`], and treats its text as a
//! stranger's.

pub mod check;
pub mod csv;
pub mod explain;
mod figures;
mod fold;
pub mod html;
pub mod json;
pub mod lint;
pub mod machine;
pub mod markdown;
pub mod oracle;
pub mod paired;
mod published;
pub mod sarif;
pub mod superseded;
pub mod terminal;
mod text;
mod words;

pub use crate::seal::sheet::{Rerun, Seal, Sheet, Side, View};
pub use text::wrap;
