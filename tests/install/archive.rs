//! The release archive, packed from the binary under test.

use super::bash;
use crate::support::*;

#[tokio::test]
async fn the_unpacked_archive_runs_claude_away_from_the_checkout() {
    let folder = tools::scratch("release");
    let mut pack = bash(
        r#"archive=$("$0" dist "$1")
        (cd dist && sha256sum --check --quiet ./*.sha256)
        tar -xf "$archive" --strip-components=1
        . share/bash-completion/completions/hopgate
        complete -p hopgate"#,
    );
    pack.arg(tools::project("scripts/release.sh")).arg(env!("CARGO_BIN_EXE_hopgate"));
    assert!(Output::of(pack.current_dir(&folder), "").await.ok().contains("_hopgate"));
    for (file, text) in [
        ("man/man1/hopgate.1", ".TH"),
        ("zsh/site-functions/_hopgate", "#compdef hopgate"),
        ("fish/vendor_completions.d/hopgate.fish", "complete -c hopgate"),
        ("doc/hopgate/LICENSE", "Apache License"),
        ("doc/hopgate/examples/hopgate.service", "ExecStart="),
    ] {
        assert!(std::fs::read_to_string(folder.join("share").join(file)).unwrap().contains(text), "{file}");
    }

    let model = Model::start().await;
    std::fs::write(folder.join("hopgate.toml"), model.agent("claude")).unwrap();
    let mut send = tools::command(folder.join("bin/hopgate"));
    send.current_dir(&folder).env("HOME", tools::scratch("home"));
    send.args(["--config", "hopgate.toml", "send", "claude", "RUN pwd"]);
    assert_eq!(Output::of(&mut send, "").await.ok(), "/workspace\n");
}
