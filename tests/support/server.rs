//! A helper process that prints its address on its first line and then serves.

use std::process::Stdio;

use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use super::in_time;

/// It is killed on drop, if its command came from [`super::tools`].
pub struct Server {
    pub url: String,
    lines: Lines<BufReader<ChildStdout>>,
    process: Child,
}

impl Server {
    pub async fn start(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut server = Self { url: String::new(), lines, process };
        server.url = server.next_line().await;
        server
    }

    /// Waits for the next line that it prints.
    pub async fn next_line(&mut self) -> String {
        in_time("a helper's next line", self.lines.next_line()).await.unwrap().expect("the helper still runs")
    }

    /// Kills it, and waits until its port is free.
    pub async fn stop(mut self) {
        self.process.kill().await.unwrap();
    }
}
