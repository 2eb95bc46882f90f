//! The forge as a door: stores what webhooks and the poller find, and handles it issue by issue.
//!
//! A mention goes through `receive` or `poller` into the outbox, then through `deliver`, `webhook` or `fetcher`,
//! `apply` and `requester` to admission.

mod apply;
mod claim;
mod clock;
mod commands;
mod deliver;
mod entry;
mod event;
mod fetcher;
mod mention_limit;
mod missed;
mod old_entries;
mod poller;
mod receive;
mod requester;
mod update;
mod webhook;

pub(crate) use self::{
    deliver::deliver,
    entry::LANE,
    poller::{keep_polling, watch},
    receive::receive,
    update::PUSHED,
};
