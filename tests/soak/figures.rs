//! What the soak measures of the gateway's process, once for each tenth.

use std::{
    fmt,
    fs::{self, File},
    io::{BufRead, BufReader},
    path::PathBuf,
};

use crate::support::*;

/// `/proc` counts CPU in hundredths of a second.
const MS_PER_TICK: f64 = 10.0;

pub(super) struct Figures {
    pub(super) memory_mib: f64,
    pub(super) open_files: f64,
    /// In bytes. Warnings are left out, as only a tenth that happened to have a mishap would have one.
    pub(super) longest_line: f64,
    pub(super) cpu_ms_per_task: f64,
}

impl fmt::Display for Figures {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { memory_mib, open_files, longest_line, cpu_ms_per_task } = self;
        write!(
            formatter,
            "{memory_mib:.1} MiB, {open_files} open files, log lines of up to {longest_line} bytes, \
             {cpu_ms_per_task:.1} ms of CPU per task"
        )
    }
}

pub(super) struct Meter {
    process: PathBuf,
    log: BufReader<File>,
    cpu_ms: f64,
}

impl Meter {
    /// What the gateway has logged and computed so far is left out.
    pub(super) fn start(gateway: &Gateway) -> Self {
        let log = BufReader::new(File::open(gateway.folder.join("gateway.log")).unwrap());
        let mut meter = Self { process: format!("/proc/{}", gateway.pid()).into(), log, cpu_ms: 0.0 };
        meter.read(1);
        meter
    }

    /// The figures since the last reading, in which time `tasks` have ended.
    pub(super) fn read(&mut self, tasks: usize) -> Figures {
        let [stat, status] =
            ["stat", "status"].map(|name| fs::read_to_string(self.process.join(name)).unwrap());
        let user_and_kernel = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
        let cpu_ms = user_and_kernel.map(|ticks| ticks.parse::<f64>().unwrap() * MS_PER_TICK).sum();
        let before = std::mem::replace(&mut self.cpu_ms, cpu_ms);
        let kib: f64 =
            status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
        let lines = (&mut self.log).split(b'\n').map(Result::unwrap);
        let usual = lines.filter(|line| String::from_utf8_lossy(line).contains(" INFO "));
        Figures {
            longest_line: usual.map(|line| line.len()).max().unwrap_or(0) as f64,
            memory_mib: kib / 1024.0,
            open_files: self.open_files(),
            cpu_ms_per_task: (cpu_ms - before) / tasks as f64,
        }
    }

    /// Without the ledger's own, as each of its four readers opens them only when it is first needed.
    pub(super) fn open_files(&self) -> f64 {
        let open = fs::read_dir(self.process.join("fd")).unwrap();
        let targets = open.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
        targets.filter(|target| !target.to_string_lossy().contains("ledger.db")).count() as f64
    }
}
