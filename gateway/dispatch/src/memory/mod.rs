//! Long-term memory: who may read and write what, the agents' tools, and recollections for briefings.

use std::{path::Path, sync::Arc};

use hopgate_launchers::{Tool, ToolReply};
use serde_json::{Map, Value};

use crate::{StartError, Task, Thread, core::Core, turn::TurnHost};

/// How notes are embedded and shared.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct MemorySettings {}

pub(crate) struct Memory {}

impl Memory {
    pub(crate) fn new(_settings: MemorySettings, _data_dir: &Path) -> Result<Self, StartError> {
        Ok(Self {})
    }
}

/// Starts the background work.
pub(crate) fn start(core: &Arc<Core>) {
    let _ = &core.memory;
}

pub(crate) fn tools(_core: &Core) -> Vec<Tool> {
    Vec::new()
}

/// `None` if the tool is not one of [`tools`]. Policy has allowed the call.
pub(crate) async fn call(
    _host: &TurnHost,
    _name: &str,
    _arguments: &Map<String, Value>,
) -> Option<ToolReply> {
    None
}

/// What a cold turn's briefing recalls.
pub(crate) async fn recollections(
    _core: &Arc<Core>,
    _task: &Task,
    _thread: &Thread,
    _request: &str,
) -> String {
    String::new()
}
