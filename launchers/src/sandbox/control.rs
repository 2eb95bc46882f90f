//! What the gateway and a sandbox's process 1 say to each other, over a Unix socket.
//!
//! 1. Process 1 sends one byte with two descriptors: a listener on the sandbox's loopback, and the
//!    CLI's standard input.
//! 2. The gateway sends a [`Job`], as one line of JSON. For each address in its `listen`, process 1 sends one byte
//!    with a listener there, or with nothing.
//! 3. Any further byte from the gateway asks the CLI to end. The socket's end kills everything.
//! 4. Process 1 sends an [`Exit`], as JSON, and ends.

use std::{
    collections::BTreeMap,
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    net::SocketAddr,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::PathBuf,
};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use serde::{Deserialize, Serialize};

use crate::environment::Service;

/// The program to run. It travels by socket so that no process listing of the host shows its environment.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) program: PathBuf,
    pub(crate) args: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) folder: PathBuf,
    pub(crate) memory: Option<u64>,
    pub(crate) processes: Option<u64>,
    pub(crate) disk: Option<u64>,
    /// The folders on disk that it can write to.
    pub(crate) writable: Vec<PathBuf>,
    pub(crate) services: BTreeMap<String, Service>,
    /// More places on the sandbox's loopback where the gateway answers.
    pub(crate) listen: Vec<SocketAddr>,
}

/// How a job ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Exit {
    Code(i32),
    Signal(i32),
    NotStarted(String),
    OutOfMemory,
    TooManyProcesses,
    /// It passed its limit, or else filled the disk. `removed` names the first few files that were removed.
    TooMuchWritten {
        is_over_limit: bool,
        removed: Vec<String>,
    },
    ServiceFailed {
        name: String,
        why: String,
        output: String,
    },
    /// The gateway ended it, or process 1 never said.
    Killed,
}

pub(super) fn send_descriptors(socket: impl AsFd, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut extra = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        extra.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    sendmsg(socket, &[IoSlice::new(b"1")], &mut extra, SendFlags::empty())?;
    Ok(())
}

/// Gives none at the socket's end.
pub(super) fn receive_descriptors(socket: impl AsFd) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut extra = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut extra, RecvFlags::CMSG_CLOEXEC)?;
    let received = match extra.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
        _ => Vec::new(),
    };
    Ok(received)
}
