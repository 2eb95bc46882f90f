//! The agent that answers with its request: for trying a gateway and its clients at no cost.

use std::sync::Arc;

use futures::{StreamExt, stream};

use crate::{Ending, Event, Events, Host, Needs, Runner, Turn};

pub(crate) struct Echo;

impl Runner for Echo {
    fn needs(&self) -> Needs {
        Needs::default()
    }

    fn run(&self, turn: Turn, _host: Arc<dyn Host>) -> Events {
        stream::iter([Event::Text(turn.request), Event::Result(Ending::Done)]).boxed()
    }
}
