//! The forge as a door: stores what webhooks and the poller find, and handles it issue by issue.
//!
//! A mention goes through `receive` or `poller` into the outbox, then through `deliver`, `webhook` or `catch_up`,
//! `apply`, `text` and `mention` to admission.

mod apply;
mod catch_up;
mod claim;
mod clock;
mod commands;
mod deliver;
mod entry;
mod event;
mod facts;
mod fetcher;
mod hint;
mod label;
mod look;
mod mention;
mod mention_limit;
mod missed;
mod old_entries;
mod poller;
mod pull_status;
mod receive;
mod requester;
mod review_trigger;
mod start_over;
mod steering;
mod suggestions;
mod text;
mod update;
mod webhook;

pub(crate) use self::{
    deliver::deliver,
    entry::LANE,
    look::deliver_look,
    poller::{keep_polling, watch},
    pull_status::pull_changed,
    receive::receive,
};
