//! Shell completions and the manual page, both made from the command line's own definition.

use std::{io::Write, process::ExitCode};

use clap::Command;
use clap_mangen::Man;

pub(super) fn completions(mut root: Command, shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // The generator panics when it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut root, "hopgate", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// One page, with a part for each command.
pub(super) fn page(root: &Command) -> anyhow::Result<ExitCode> {
    let mut page = Vec::new();
    let man = Man::new(root.clone());
    for section in [
        Man::render_title,
        Man::render_name_section,
        Man::render_synopsis_section,
        Man::render_options_section,
    ] {
        section(&man, &mut page)?;
    }
    writeln!(page, ".SH COMMANDS")?;
    describe(root, "hopgate", &mut page)?;
    man.render_extra_section(&mut page)?;
    std::io::stdout().write_all(&page)?;
    Ok(ExitCode::SUCCESS)
}

fn describe(parent: &Command, path: &str, page: &mut Vec<u8>) -> std::io::Result<()> {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let path = format!("{path} {}", command.get_name());
        if command.has_subcommands() {
            describe(command, &path, page)?;
            continue;
        }
        let (man, mut sections) = (Man::new(command.clone().disable_help_flag(true)), Vec::new());
        man.render_description_section(&mut sections)?;
        man.render_options_section(&mut sections)?;
        writeln!(page, ".SS \"{path}\"")?;
        // Each section comes with a heading of its own, which would end the list of commands.
        for line in String::from_utf8_lossy(&sections).lines().filter(|line| !line.starts_with(".SH")) {
            writeln!(page, "{line}")?;
        }
    }
    Ok(())
}
