//! The calls that memory answers, and how their arguments are read.

use hopgate_tasks::{Error, Result, text};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{
    access::Access,
    answer::{MemoryAnswer, MemoryEntry},
    facts,
    input::Id,
    notes,
};

/// Something that memory can be asked, by the name of its tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
pub(super) enum Call {
    #[strum(serialize = "memory_add")]
    Add,
    #[strum(serialize = "memory_search")]
    Search,
    #[strum(serialize = "memory_forget")]
    Forget,
    #[strum(serialize = "memory_fact_add")]
    AddFact,
    #[strum(serialize = "memory_fact_end")]
    EndFact,
    #[strum(serialize = "memory_facts")]
    Facts,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Forget {
    id: String,
    fleet: Option<bool>,
}

impl Call {
    pub(super) fn writes(self) -> bool {
        !matches!(self, Self::Search | Self::Facts)
    }

    pub(super) async fn run(
        self,
        access: &Access<'_>,
        arguments: &Map<String, Value>,
    ) -> Result<MemoryAnswer> {
        match self {
            Self::Add => notes::add(access, self.read(access, arguments)?).await,
            Self::Search => notes::search(access, self.read(access, arguments)?).await,
            Self::Forget => forget(access, self.read(access, arguments)?).await,
            Self::AddFact => facts::add(access, self.read(access, arguments)?).await,
            Self::EndFact => facts::end(access, self.read(access, arguments)?).await,
            Self::Facts => facts::query(access, self.read(access, arguments)?).await,
        }
    }

    /// Strict, because policy has judged these very arguments: `fleet` must have no second spelling.
    fn read<T: DeserializeOwned>(self, access: &Access, arguments: &Map<String, Value>) -> Result<T> {
        T::deserialize(arguments).map_err(|error| {
            let error = text::line(&access.masker().mask(&error.to_string()), 300);
            Error::Invalid(format!("the arguments of `{self}` are wrong: {error}"))
        })
    }
}

async fn forget(access: &Access<'_>, Forget { id, fleet }: Forget) -> Result<MemoryAnswer> {
    let (id, scope) = (id.parse::<Id>()?, access.written_scope(fleet)?);
    let missing = Error::NotFound(format!("`{id}` of `{scope}`"));
    let scopes = if fleet == Some(true) { vec![scope] } else { access.own_scopes() };
    let forgetting = access.write(move |tx, writer| {
        let mut gone = None;
        for scope in &scopes {
            gone = gone.or(match id {
                Id::Note(note) => tx.delete_note(scope, note)?.map(MemoryEntry::from),
                Id::Fact(fact) => tx.delete_fact(scope, fact)?.map(MemoryEntry::from),
            });
        }
        let gone = gone.ok_or(missing)?;
        writer.audit(tx, "forget", &gone)?;
        Ok(gone)
    });
    let gone = forgetting.await?;
    if let Id::Note(note) = id {
        access.memory.model().index.lock().await.forget(note);
    }
    Ok(MemoryAnswer::new(format!("Forgot {id}."), vec![gone]))
}
