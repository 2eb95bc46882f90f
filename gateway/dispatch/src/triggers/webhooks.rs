//! Turns the body of a call into a webhook's task.

use hopgate_ledger::{Place, Tx};
use hopgate_tasks::{
    Result, Rules, Trigger,
    admission::Target,
    triggers::{self, Cause, Fired, Firing},
};

/// `place` is where its thread is to be, or why it can have none.
pub(crate) fn fire(
    rules: &Rules,
    tx: &mut Tx,
    trigger: &Trigger,
    (key, what): (&str, &str),
    cause: Cause,
    place: Result<Place>,
    body: &[u8],
) -> Result<Fired> {
    let place = match place {
        Ok(place) => place,
        Err(refusal) => {
            triggers::skip(rules, tx, trigger, key, what, &refusal.to_string())?;
            return Ok(Fired::Refused(refusal));
        }
    };
    let data = String::from_utf8_lossy(body).trim_start_matches('\u{feff}').replace('\0', "\u{fffd}");
    // An alert repeats what anyone sent to the service that it is about, and the thread's later tasks read it too.
    let untrusted = !trigger.trusted && !data.trim().is_empty();
    let mut firing = Firing::new(key, what, Target::Unstored(Place { untrusted, ..place }), cause);
    (firing.data, firing.terms.untrusted) = (data, untrusted);
    triggers::fire(rules, tx, trigger, firing)
}
