//! From a checkout's files to the commands and registries. `tests/environments` runs what is written.

use std::fs;

use hopgate_launchers::environment::ProjectFile;
use proptest::{prelude::*, test_runner::RngSeed};

use super::{checkout::Checkout, locks, operator::OperatorPart, recipe};

struct Made {
    setup: String,
    check: String,
    config: toml::Table,
    notes: String,
}

fn made(files: &[(&str, &str)]) -> Made {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let (checkout, mut notes, mut part) =
        (Checkout::plain(folder.path()).unwrap(), Vec::new(), OperatorPart::default());
    let projects = checkout.projects(&mut notes);
    projects.iter().for_each(|project| locks::collect(project, None, &mut part));
    let file = ProjectFile::parse(recipe::file(&projects, &mut notes).as_bytes()).unwrap();
    Made {
        setup: file.environment.unwrap().setup.unwrap(),
        check: file.check.unwrap().command,
        config: part.to_string().parse().unwrap(),
        notes: notes.join("\n"),
    }
}

const MANIFEST: (&str, &str) = ("package.json", "\u{feff}{\"scripts\": {\"test\": \"tape\"}}");

#[test]
fn each_lock_file_gives_its_managers_commands() {
    for (lock, text, setup, check) in [
        ("package-lock.json", "{}", "npm ci", "npm test"),
        ("pnpm-lock.yaml", "lockfileVersion: '6.0'", "pnpm@8\npnpm install --frozen-lockfile", "pnpm test"),
        ("yarn.lock", "# yarn lockfile v1", "yarn install --frozen-lockfile", "yarn test"),
        (
            "yarn.lock",
            "#\r\n__metadata:\r\n  version: 8",
            "cli-dist@4\nyarn install --immutable",
            "yarn test",
        ),
        ("uv.lock", "name = \"pytest\"", "uv sync --frozen", "uv run --no-sync python -m pytest"),
        ("poetry.lock", "", "poetry install", "poetry run python -m unittest discover"),
        ("requirements/tests.txt", "pytest==8", "pip install -r requirements/tests.txt", "python -m pytest"),
        ("Cargo.lock", "", "cargo fetch --locked", "cargo test --locked"),
        ("go.mod", "", "go mod download", "go test ./..."),
        ("pom.xml", "", "mvn --batch-mode -DskipTests test", "mvn --batch-mode test"),
    ] {
        let made = made(&[MANIFEST, (lock, text)]);
        assert!(made.setup.contains(setup) && made.check.ends_with(check), "{}\n{}", made.setup, made.check);
    }
}

#[test]
fn projects_in_subfolders_count_but_members_samples_and_installed_packages_do_not() {
    let made = made(&[
        ("Cargo.lock", ""),
        ("Cargo.toml", "[workspace]"),
        ("core/Cargo.toml", ""),
        ("-it's web/package.json", r#"{"packageManager": "npm@11.0.0", "scripts": {"test": "tape"}}"#),
        ("-it's web/package-lock.json", ""),
        ("-it's web/yarn.lock", ""),
        ("-it's web/node_modules/a/yarn.lock", ""),
        ("examples/a/go.mod", ""),
    ]);
    assert_eq!(made.setup, "cargo fetch --locked\n(cd './-it'\\''s web' && npm ci)\n");
    assert_eq!(made.check, "cargo test --locked --workspace && (cd './-it'\\''s web' && npm test)");
    assert!(made.notes.contains("examples/a"), "{}", made.notes);
}

#[test]
fn the_addresses_in_lock_files_become_registries_and_hosts() {
    let made = made(&[
        (
            "package-lock.json",
            r#"{"a": {"resolved":"https://a.example.com/npm/@team/a/-/a-1.tgz", "funding": {"url": "https://example.org"}},
                "b": {"resolved": "https://a.example.com/npm/b/-/b-1.tgz"},
                "c": {"resolved": "git+https://git.example.com:444/c.git#1"}}"#,
        ),
        (
            "uv.lock",
            "source = { registry = \"https://b.example.com/simple\" }\n\
             sdist = { url = \"https://files.example.com/packages/ab/cd/b-1.tar.gz\", hash = \"\" }",
        ),
        (
            "api/requirements.txt",
            "# See https://example.org\n--extra-index-url=https://c.example.com/simple/\nhttpx",
        ),
        (
            "pom.xml",
            "<url>https://example.org</url><repositories><url>https://d.example.com/m2</url></repositories>",
        ),
    ]);
    let expected = toml::toml! {
        environments.setup_hosts = ["git.example.com:444"]
        [registries]
        npm.url = "https://a.example.com/npm/"
        pip.url = "https://b.example.com/simple/"
        pip-2.url = "https://files.example.com/packages/"
        pip-3.url = "https://c.example.com/simple/"
        maven.url = "https://d.example.com/m2/"
    };
    assert_eq!(made.config, expected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, cases: 128, ..Default::default() })]

    #[test]
    fn no_password_is_printed(password in "[0-9a%@:/?#!é]{0,4}", path in "(/(a|-|@b|é|simple|c.tgz|d.git)){0,4}") {
        let url = format!("https://user:{password}secret@a.example.com{path}?token=secret");
        let made = made(&[("requirements.txt", &format!("-i {url}")), ("yarn.lock", &format!("  resolved \"{url}\""))]);
        prop_assert!(!made.config.to_string().contains("secret"), "{}", made.config);
    }
}
