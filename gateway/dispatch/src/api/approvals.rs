//! Lists and answers the approvals that wait.

use hopgate_ledger::{Answer, Approval, Caller, Scope};
use hopgate_tasks::{Result, approvals::answer_as, rights::require};

use crate::dispatcher::Dispatcher;

impl Dispatcher {
    /// The approvals that wait.
    pub async fn approvals(&self, caller: &Caller) -> Result<Vec<Approval>> {
        require(caller, Scope::Admin)?;
        self.store.read(|tx| Ok(tx.open_approvals()?)).await
    }

    /// Answers an approval. Only a `person` client can.
    pub async fn answer_approval(&self, caller: &Caller, id: &str, approve: bool) -> Result<Approval> {
        let (caller, id) = (caller.clone(), self.spell(id));
        let said = if approve { Answer::Approved } else { Answer::Denied };
        self.store.write(move |rules, tx| answer_as(rules, tx, &caller, &id, said)).await
    }
}
